# @package _global_
# Whether a progression model helps to decode real recordings.
defaults:
  - override /model: recogniser
task: billboard_prior
model:
  front_end: {kind: precomputed, frame_shape: [2, 12]}
  network: {width: 24}
optimizer: {batch_size: 16, epochs: 2}
