# @package _global_
defaults:
  - /recipe/predictive
  - /world: objects
  - /reader: code
  - override /data: mnist
  - override /model: predictive

units: 62
data: {batch_size: 256, shift: 2, epoch_batches: 20}
stages: [[48, 64], [128, 128], [192]]
pretrain: {max_epochs: 12}
trainer: {max_epochs: 10}
show: [{part: explain, damage: lines}]
