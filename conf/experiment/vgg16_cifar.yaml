# @package _global_
defaults:
  - override /data: cifar10
  - override /model: vgg16

data: {flip: true, shift: 2, batch_size: 192, val_size: 2000}
model:
  scales: [0.5, 0.5, 0.5, 0.75, 0.75, 1, 1]
  label_smoothing: 0.2
  optimizer: {rate: 0.0015, muon: 0.05, bias_factor: 12, warmup: 0.1}
trainer: {max_epochs: 7}
