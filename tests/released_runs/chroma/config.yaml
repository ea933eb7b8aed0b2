task: fit
seed: 0
start_from: null
resume: false
overwrite: false
data:
  name: audio
  path: null
  labels: null
  labelled: false
  clips: 4
  seconds: 4
  tracks: null
  validation: 0.15
  frames: 1000
  shuffle: false
  equaliser: 0
optimizer:
  name: em
  epochs: 4
  patience: 4
  batch_size: 32
  substitution_lr: 0.1
model:
  kind: gaussian_hmm
  streams:
  - chroma
  cqt:
    rate: 20000
    bins_per_octave: 48
    lowest: 55.0
    highest: 8000.0
    hop_seconds: 0.05
    window_seconds: 0.1
    ear: true
  layers: []
  keys: null
  tied: true
  evidence_weight: 0.3
trainer:
  accelerator: cpu
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: 32-true
  enable_progress_bar: false
  compile: false
logger:
  csv: false
  tensorboard: false
output: runs/chroma
