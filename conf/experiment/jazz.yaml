# @package _global_
# The shipped jazz model, from iRb.
defaults:
  - override /data: irb
  - override /model: key_sharing
task: jazz
teachers:
  long:
    seed: 0
    model: {kind: transformer, dropout: 0.15}
    optimizer: {lr: 0.002, weight_decay: 0.2, clip: 1.0, batch_size: 48, epochs: 60, patience: 60}
  short:
    seed: 1
    model: {kind: transformer, dropout: 0.1}
    optimizer: {lr: 0.002, weight_decay: 0.3, clip: 1.0, batch_size: 48, epochs: 35, patience: 35}
model: {functions: 128, substitution: {lam: 4.0}}
optimizer: {lr: 0.1, weight_decay: 0.03, epochs: 2}
waltz: {lr: 0.01, weight_decay: 0.03, epochs: 4, batch_size: 16}
