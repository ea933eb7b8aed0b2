# @package _global_
# Any front end, network and decoder. Each is a registered kind, with the arguments of its constructor.
defaults:
  - override /data: audio
  - override /optimizer: gradient
model:
  kind: recogniser
  front_end: {kind: pitch_profiles}
  network: {kind: pitch_classes}
  decoder: {kind: stay_or_switch}
data: {frames: 128, shuffle: true}
optimizer: {lr: 0.004, weight_decay: 0.05, clip: 2.0, batch_size: 8, epochs: 20}
