# @package _global_
defaults:
  - /recipe/predictive
  - /world: scenes
  - override /data: cifar10
  - override /model: predictive

units: 1024
data: {batch_size: 256, flip: true, shift: 3, epoch_batches: 20}
pretrain: {max_epochs: 6}
trainer: {max_epochs: 24}
show: [{part: explain, damage: lines}]
