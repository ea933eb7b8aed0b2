# @package _global_
# The paper's Table 3: both trees and the HMM, by double cross-validation.
task: table3
data: {tunes: 52}
folds: {outer: 5, inner: 3, iterations: 15}
grid:
  tree_states: [2, 3]
  states: [16, 32]
  lam: [1.3, 3.0]
  rho: [0.9, 0.97]
