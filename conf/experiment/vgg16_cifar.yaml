# @package _global_
defaults:
  - override /data: cifar10
  - override /model: vgg16

data: {flip: true}
trainer: {max_epochs: 4}
