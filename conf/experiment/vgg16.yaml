# @package _global_
# VGG16 on your own images.
defaults:
  - override /data: files
  - override /model: vgg16

data: {batch_size: 32, val_size: 0.15, shift: 2, epoch_batches: 25}
model:
  optimizer: {muon: 0.05, warmup: 0.1}
trainer: {max_epochs: 8}
