# @package _global_
defaults:
  - override /data: audio
  - override /optimizer: gradient
model:
  kind: notes
  width: 48
  distances: [1, 2, 4]
data: {frames: 64, shuffle: true}
optimizer: {lr: 0.006, weight_decay: 0.3, clip: 2.0, batch_size: 16, epochs: 12, patience: 12}
