# @package _global_
# What --from selects for any other recogniser.
defaults: [fine_tune_audio, _self_]
data: {equaliser: 0}
