part: torchvision
name: ???  # a class of torchvision.datasets, such as FashionMNIST, SVHN or CIFAR100
options: {}  # its own arguments, as in +data.options.split=balanced for EMNIST
root: null  # $PPLIGHTNING_DATA, else ~/.cache/pplightning
size: ${oc.select:image_size,null}  # null keeps the images' own, up to 64
batch_size: 128
val_size: 0.1
shots: null
selection: random
flip: false
shift: 0
classes: null  # train on these alone
