# @package _global_
defaults:
  - override /data: mnist_sample
  - override /model: null

plugins: [examples.vae_per_class]
model:
  part: vae_per_class
  latent_dim: 8
  inference:
    steps: 10
    blocks:
      code: {prior: {part: normal}, update: {part: adam, rate: 0.1}}
trainer: {max_epochs: 10}
show: [{part: explain}]
