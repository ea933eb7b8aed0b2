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
  hop: null
  only_bars: null
  tunes: null
  min_count: 1
  validation: 0.15
optimizer:
  name: em
  epochs: 4
  patience: 8
  batch_size: 4096
  substitution_lr: 0.1
model:
  kind: hmm
  states: 3
  knows_bar: false
  prior: 14.0
  emission_prior: 0.3
  substitution:
    enabled: true
    lam: 2.5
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
output: runs/em
