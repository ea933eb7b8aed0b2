kind: tree
tree_states: 2
states: 64
bars: 16
# Children to a node at each depth. By default these are the prime factors of the bars, then of the slots in a bar.
branching: null
tied: true
linked: false
# Imagined observations in each row of a table.
prior: 14.0
emission_prior: 0.3
substitution:
  enabled: true
  lam: 2.5
  rho: 0.97
  exponent: 1
  learn_lam: true
  learn_rho: true
