# @package _global_
defaults: [/model/tree@model, _self_]
data: {metre: 3/4, slots_per_bar: 3}
