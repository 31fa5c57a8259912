# @package _global_
defaults:
  - override /data: mnist
  - override /model: vgg16

data: {shift: 2}
trainer: {max_epochs: 3}
