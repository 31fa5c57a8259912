# @package _global_
defaults:
  - /recipe/predictive
  - /world: scenes
  - /reader: pooled
  - override /data: images
  - override /model: predictive

units: 512
data: {size: "${oc.select:image_size,32}", batch_size: 64, flip: false, shift: 2, epoch_batches: 60}
pretrain: {max_epochs: "${oc.select:first_epochs,20}"}
trainer: {max_epochs: 12}
show: [{part: explain, damage: lines}]
