# @package _global_
defaults:
  - override /data: cifar10
  - override /model: vae

latent_dim: 128
variance: 0.01  # of the likelihood: lower favours reconstruction over KL
trainer: {max_epochs: 8}
