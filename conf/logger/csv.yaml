csv: true
tensorboard: false
