# @package _global_
defaults:
  - override /data: cifar10
  - override /model: vgg16

data: {flip: true, batch_size: 192, val_size: 2000}
model:
  scales: [0.5, 0.75, 1]
  optimizer: {rate: 0.0015, muon: 0.05, warmup: 0.1}
trainer: {max_epochs: 6}
