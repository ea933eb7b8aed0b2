csv: false
tensorboard: false
