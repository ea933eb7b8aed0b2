# @package _global_
defaults:
  - override /data: audio
model:
  kind: gaussian_hmm
  streams: [chroma]
  cqt: {rate: 20000, bins_per_octave: 48, lowest: 55.0, highest: 8000.0, hop_seconds: 0.05, window_seconds: 0.1, ear: true}
  # Parts in each layer of the CHM, and a folder of single notes to learn them from (by default, synthesised ones).
  layers: []
  keys: null
  # Share the Gaussians among the twelve roots.
  tied: true
  evidence_weight: 0.3
optimizer: {batch_size: 32, epochs: 15, patience: 1}
