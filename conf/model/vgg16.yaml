part: supervised
features: {part: vgg16}
head: {hidden: [512, 512], dropout: 0.1}
label_smoothing: 0.1
optimizer: {rate: 0.001, weight_decay: 0.1, warmup: 0.25}
