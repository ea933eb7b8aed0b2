name: irb
