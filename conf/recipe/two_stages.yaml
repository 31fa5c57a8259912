# @package _global_
# A VAE, then the head on its latents.
defaults:
  - /model@pretrain.model: vae

vae: null  # a trained VAE to use; without it, one is trained first
finetune: false
latent_dim: 128

pretrain:
  batch_size: 128
data:
  batch_size: 256
