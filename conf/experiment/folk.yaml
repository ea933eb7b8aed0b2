# @package _global_
# The shipped folk model.
defaults:
  - override /data: folk
  - override /model: tunes
model: {functions: 24, width: 32, templates: 1500, genre: Folk, substitution: {lam: 4.0}}
optimizer: {epochs: 10, lr: 0.1, weight_decay: 0.1, batch_size: 48}
