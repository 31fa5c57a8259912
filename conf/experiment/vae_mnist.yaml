# @package _global_
defaults:
  - override /data: mnist
  - override /model: vae

latent_dim: 128
variance: 0.05  # of the likelihood: lower favours reconstruction over KL
trainer: {max_epochs: 6}
