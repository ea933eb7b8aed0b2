# @package _global_
defaults:
  - override /optimizer: gradient
model:
  kind: tunes
  functions: 48
  width: 64
  templates: 3000
  trained_forms: 2
  substitution: {enabled: true, lam: 3.0, rho: 0.97, exponent: 1, learn_lam: true, learn_rho: true}
data: {whole: true}
optimizer: {lr: 0.06, weight_decay: 0.2, epochs: 12}
