# @package _global_
# What --from selects for a progression model that is made of tables.
defaults:
  - override /optimizer: gradient
optimizer: {lr: 0.01, epochs: 40, patience: 5, substitution_lr: 0}
