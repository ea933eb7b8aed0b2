defaults: [starter, _self_]
name: irb
