# Every setting, with its type and its default, is in chordnet/training/settings.py.
defaults:
  - _self_
  - data: starter
  - optimizer: em
  - scheduler: null
  - model: tree
  - trainer: default
  - logger: default
  - callbacks: null
  - experiment: null
  - arguments
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

task: fit

hydra:
  output_subdir: null
  run:
    dir: ${output}
  sweep:
    dir: ${output}
    subdir: ${hydra.job.num}
  job:
    name: chordnet
    chdir: false
