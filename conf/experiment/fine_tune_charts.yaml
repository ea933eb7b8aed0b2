# @package _global_
# What --from selects for a progression model.
defaults:
  - override /optimizer: gradient
optimizer: {lr: 0.01, epochs: 40, patience: 5}
