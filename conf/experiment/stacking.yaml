# @package _global_
# Table 1 of Pesek and Marolt.
defaults:
  - override /model: stacked
task: stacking
stacking: {transposed: false}
