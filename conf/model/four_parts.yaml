# @package _global_
defaults:
  - override /optimizer: gradient
model:
  kind: four_parts
  lapse: 1.0e-4
  caution: 0.75
optimizer: {lr: 0.03, weight_decay: 0.3, epochs: 12}
