# @package _global_
defaults:
  - override /optimizer: gradient
model:
  kind: key_sharing
  functions: 48
  qualities: [maj7, maj6, min7, min6, '7', hdim7, dim7, sus4]
  substitution: {enabled: true, lam: 3.0, rho: 0.97, exponent: 1, learn_lam: true, learn_rho: true}
data: {hop: 8}
optimizer: {lr: 0.06, weight_decay: 0.2, epochs: 12}
