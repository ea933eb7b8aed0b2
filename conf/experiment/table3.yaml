# @package _global_
# The paper's Table 3: both trees and the HMM, by double cross-validation.
task: table3
data: {tunes: 52}
