name: em
epochs: 60
patience: 8
batch_size: 4096
# Adam's step for log λ and logit ρ, taken once an epoch on the held-out tunes.
substitution_lr: 0.1
