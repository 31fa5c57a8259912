part: mnist_sample
batch_size: 128
val_size: 500
shots: null
selection: random
flip: false
shift: 0
classes: null  # train on these alone
