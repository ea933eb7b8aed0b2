defaults: [tree, _self_]
tied: false
