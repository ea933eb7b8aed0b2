# @package _global_
# The tree against the HMMs, on the benchmark's test split.
defaults:
  - override /data: irb_benchmark
task: comparison
sizes:
  few: {tunes: 52, states: 32, draws: 3}
  all: {tunes: null, states: 64, draws: 1}
