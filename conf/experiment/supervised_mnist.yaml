# @package _global_
defaults:
  - override /data: mnist
  - override /model: encoder

latent_dim: 128
data: {shift: 2}
trainer: {max_epochs: 8}
