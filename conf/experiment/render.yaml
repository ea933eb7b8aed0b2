# @package _global_
# Labelled audio, from the public data sets.
defaults:
  - override /model: crf
task: render
