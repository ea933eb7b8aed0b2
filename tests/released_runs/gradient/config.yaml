task: fit
seed: 0
start_from: null
resume: false
overwrite: false
data:
  name: starter
  path: null
  url: null
  sha256: null
  metre: null
  slots_per_bar: null
  bars: 16
  hop: 8
  only_bars: null
  tunes: null
  min_count: 1
  validation: 0.15
optimizer:
  name: gradient
  epochs: 4
  patience: 10
  batch_size: 16
  substitution_lr: 0.1
  lr: 0.06
  weight_decay: 0.2
  anneal: true
model:
  kind: key_sharing
  functions: 2
  qualities:
  - maj7
  - min7
  - '7'
  substitution:
    enabled: true
    lam: 3.0
    rho: 0.97
    exponent: 1
    learn_lam: true
    learn_rho: true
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
output: runs/gradient
