part: sequences
train: ???
test: null
batch_size: 32
val_size: 0
shots: null
selection: random
classes: null
