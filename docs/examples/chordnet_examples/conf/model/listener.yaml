# @package _global_
defaults: [recogniser, _self_]
model:
  front_end: {kind: stft_chroma}
  network: {kind: lstm}
optimizer: {lr: 0.02}
