# @package _global_
# The shipped default recogniser, on audio from scripts/render_audio.py.
defaults:
  - override /model: crf
optimizer: {epochs: 30, patience: 30}
# This halves the time on a processor that has bfloat16 arithmetic. On any other, use 32-true.
trainer: {precision: bf16-mixed}
