# @package _global_
# The shipped chorale model: four voices on every beat.
defaults:
  - override /data: chorales
  - override /model: bar_hmm
model: {states: 128, prior: 4.0}
optimizer: {epochs: 40}
