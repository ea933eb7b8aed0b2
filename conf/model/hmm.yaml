kind: hmm
states: 64
knows_bar: false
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
