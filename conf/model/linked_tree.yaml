# @package _global_
defaults: [/model/tree@model, _self_]
model: {bars: 8, linked: true}
data: {bars: null}
