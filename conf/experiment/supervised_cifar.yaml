# @package _global_
defaults:
  - override /data: cifar10
  - override /model: encoder

latent_dim: 128
data: {flip: true, shift: 2}
trainer: {max_epochs: 20}
