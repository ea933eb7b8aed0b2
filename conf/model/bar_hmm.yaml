defaults: [hmm, _self_]
knows_bar: true
