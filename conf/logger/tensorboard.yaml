csv: false
tensorboard: true
