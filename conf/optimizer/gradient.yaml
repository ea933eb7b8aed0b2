name: gradient
epochs: 100
patience: 10
batch_size: 64
substitution_lr: 0.1
lr: 0.05
weight_decay: 0.0
# Lower the rate along a cosine, to nothing at the last epoch.
anneal: true
