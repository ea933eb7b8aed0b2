# @package _global_
# The paper's claim that the tree, unlike the HMM, generates proper endings.
task: endings
data: {min_count: 2}
