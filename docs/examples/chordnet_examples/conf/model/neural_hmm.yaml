# @package _global_
defaults:
  - override /optimizer: gradient
model:
  kind: neural_hmm
  states: 32
  width: 32
optimizer: {lr: 0.05, batch_size: 16, epochs: 30}
