# @package _global_
# The shipped pop model.
defaults:
  - override /data: billboard
  - override /model: key_sharing
model:
  functions: 64
  qualities: [maj, min, '7', min7, maj7, sus4, sus2, maj6, min6, dim, hdim7, aug]
optimizer: {epochs: 8, lr: 0.1, weight_decay: 0.1}
