# @package _global_
# The shipped chorale model: four voices on every beat.
defaults:
  - override /data: chorales
  - override /model: four_parts
task: chorale
