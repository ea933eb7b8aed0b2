defaults:
  - _self_
  - data: starter
  - optimizer: em
  - model: tree
  - trainer: default
  - logger: default
  - experiment: null
  - arguments
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

task: fit
seed: 0
# A checkpoint or a shipped model to go on from, in place of the model group.
start_from: null
# What to do if the output folder already holds a run.
resume: false
overwrite: false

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
