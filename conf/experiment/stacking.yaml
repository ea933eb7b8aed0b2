# @package _global_
# Table 1 of Pesek and Marolt. With protocol=albums, each folder in turn trains the HMMs, as in the paper.
defaults:
  - override /model: stacked
task: stacking
protocol: songs
stacking: {transposed: false}
