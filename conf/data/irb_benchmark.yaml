defaults: [starter, _self_]
name: irb_benchmark
