# @package _global_
# The shipped default recogniser, on audio from scripts/render_audio.py.
defaults:
  - override /model: crf
optimizer: {epochs: 12, patience: 12}
