task: fit
seed: 0
start_from: null
resume: false
overwrite: false
data:
  name: audio
  path: null
  labels: null
  labelled: true
  clips: 4
  seconds: 4
  tracks: null
  validation: 0.15
  frames: 128
  shuffle: true
  equaliser: 4
optimizer:
  name: gradient
  epochs: 4
  patience: 10
  batch_size: 2
  substitution_lr: 0.1
  lr: 0.004
  weight_decay: 0.05
  anneal: true
  clip: 2.0
model:
  kind: crf
  layers:
  - 4
  - 4
  keys: null
  size: 4
  width: 4
  distances:
  - 1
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
output: runs/crf
