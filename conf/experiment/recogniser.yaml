# @package _global_
# The design and the training of the shipped crf, for audio that you already have.
defaults:
  - override /model: crf
model: {distances: [1, 2, 4, 8, 16, 32]}
data: {frames: 264}
optimizer: {epochs: 24, patience: 24, batch_size: 4, weight_decay: 0.1}
# This halves the time on a processor that has bfloat16 arithmetic. On any other, use 32-true.
trainer: {precision: bf16-mixed}
