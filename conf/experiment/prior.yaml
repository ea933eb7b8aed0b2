# @package _global_
# The recogniser that --from names, with a progression model as its prior.
defaults:
  - override /model: crf
task: prior
