# @package _global_
defaults: [/model/tree@model, _self_]
model: {bars: 12}
data: {bars: 12, only_bars: 12}
