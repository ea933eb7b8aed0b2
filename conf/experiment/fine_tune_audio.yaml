# @package _global_
# What --from selects for a recogniser whose front end can vary its features.
defaults:
  - override /model: crf
optimizer: {lr: 0.0005, epochs: 15, patience: 4}
