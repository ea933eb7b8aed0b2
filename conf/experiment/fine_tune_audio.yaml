# @package _global_
# What --from selects for a recogniser.
defaults:
  - override /model: crf
optimizer: {lr: 0.0005, epochs: 15, patience: 4}
