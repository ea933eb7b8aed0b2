# @package _global_
# The shipped default recogniser, from the public data sets.
defaults: [recogniser, _self_]
task: crf
prior: pop
