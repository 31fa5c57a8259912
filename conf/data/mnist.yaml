part: mnist
root: null  # $PPLIGHTNING_DATA, else ~/.cache/pplightning
batch_size: 128
val_size: 5000
shots: null
selection: random
flip: false
shift: 0
classes: null  # train on these alone
