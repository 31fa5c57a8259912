# @package _global_
defaults:
  - /recipe/predictive
  - /world: objects
  - override /data: mnist
  - override /model: predictive

units: 256
data: {batch_size: 256, shift: 2, epoch_batches: 20}
model: {sharpness: 1.5}
pretrain: {max_epochs: 15}
trainer: {max_epochs: 8}
show: [{part: explain, damage: lines}]
