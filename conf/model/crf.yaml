# @package _global_
defaults:
  - override /data: audio
  - override /optimizer: gradient
model:
  kind: crf
  layers: [4, 4]
  keys: null
  # Parts in each refined layer, channels in the context, and how many frames away each step of it listens.
  size: 16
  width: 48
  distances: [1, 2, 4, 8, 16]
data: {frames: 128, shuffle: true, equaliser: 4}
optimizer: {lr: 0.004, weight_decay: 0.05, clip: 2.0, batch_size: 8, epochs: 20}
