# @package _global_
defaults:
  - override /optimizer: gradient
model:
  kind: transformer
  width: 128
  layers: 4
  heads: 4
  dropout: 0.1
  qualities: [maj7, maj6, min7, min6, '7', hdim7, dim7, sus4]
data: {whole: true}
optimizer: {lr: 0.002, weight_decay: 0.3, clip: 1.0, batch_size: 48, epochs: 35, patience: 35}
