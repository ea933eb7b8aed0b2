# @package _global_
defaults:
  - override /optimizer: gradient
model:
  kind: gru
  width: 64
optimizer: {lr: 0.01, batch_size: 16, epochs: 30, clip: 1.0}
