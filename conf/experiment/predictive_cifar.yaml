# @package _global_
defaults:
  - /recipe/predictive
  - /world: scenes
  - /reader: code
  - override /data: cifar10
  - override /model: predictive

units: 254
data: {batch_size: 192, val_size: 2000, flip: true, shift: 2, epoch_batches: 20}
model: {views: 20000}  # that reader=dinov2 reads
pretrain: {max_epochs: 6}
trainer: {max_epochs: 14}
show: [{part: explain, damage: lines}]
