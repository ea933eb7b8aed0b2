# @package _global_
# What --from selects for any other progression model.
defaults: [fine_tune_charts, _self_]
optimizer: {lr: 0.0003, clip: 1.0}
