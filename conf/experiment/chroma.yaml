# @package _global_
# The shipped chroma model, from the public data sets.
defaults:
  - override /model: chroma
task: rendered_recogniser
clips: 632
data: {tracks: 600}
