# @package _global_
# The shipped stacked model, from the public data sets.
defaults:
  - override /model: stacked
task: rendered_recogniser
clips: 632
data: {tracks: 600}
