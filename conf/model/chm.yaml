# @package _global_
defaults: [chroma, _self_]
model: {streams: [chm], layers: [8, 8]}
