# @package _global_
# A VAE on your own images, with or without labels.
defaults:
  - override /data: unlabelled
  - override /model: vae

latent_dim: 32
variance: 0.02  # of the likelihood: lower favours reconstruction over KL
data: {batch_size: 64, val_size: 0.15, shift: 1, epoch_batches: 60}
show: [{part: sample}, {part: latents}]
trainer: {max_epochs: 15}
