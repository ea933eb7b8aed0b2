name: irb_benchmark
