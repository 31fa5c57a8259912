# @package _global_
# The thesis's classifier on your own images.
defaults:
  - /recipe/two_stages
  - override /data: files
  - override /model: latent
  - override /inference: thesis

latent_dim: 32
variance: 0.02
data: {batch_size: 64, val_size: 0.15, shift: 1, epoch_batches: 60}
pretrain: {max_epochs: 15, batch_size: 64}
trainer: {max_epochs: 15}
show: [{part: explain}]
