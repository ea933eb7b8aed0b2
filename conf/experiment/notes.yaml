# @package _global_
# The shipped model for MIDI, from the public data sets.
defaults:
  - override /model: notes
task: notes
