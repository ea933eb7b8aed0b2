# @package _global_
# The shipped jazz model.
defaults:
  - override /data: jazz
  - override /model: tunes
task: jazz
teachers:
  long:
    seed: 0
    model: {kind: transformer, dropout: 0.1}
    optimizer: {lr: 0.002, weight_decay: 0.2, clip: 1.0, batch_size: 48, epochs: 70, patience: 70}
model: {functions: 96, width: 96, templates: 4000, genre: Medium Swing, substitution: {lam: 4.0}}
optimizer: {lr: 0.1, weight_decay: 0.03, epochs: 2, batch_size: 128}
polish: {lr: 0.01, weight_decay: 0.03, epochs: 2}
