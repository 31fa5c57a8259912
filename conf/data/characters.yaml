part: characters
root: null
positions: false  # the EGEM paper's view: x and y, padded to 205 steps and summed
batch_size: 32
val_size: 300
shots: null
selection: random
classes: null
