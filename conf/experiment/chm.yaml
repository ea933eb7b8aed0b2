# @package _global_
# The shipped chm model, from the public data sets.
defaults:
  - override /model: chm
task: rendered_recogniser
clips: 632
data: {tracks: 600}
