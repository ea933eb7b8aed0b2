# @package _global_
# The shipped pop model.
defaults:
  - override /data: pop
  - override /model: tunes
model: {functions: 40, width: 32, genre: Pop, substitution: {lam: 4.0}}
optimizer: {epochs: 6, lr: 0.1, weight_decay: 0.1, batch_size: 48}
