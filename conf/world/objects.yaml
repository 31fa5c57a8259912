# @package _global_
# One centred object on a dark ground, such as a digit.
defaults:
  - /inference@world_inference: robust_strokes

world: {part: objects, latent_dim: 24, hidden: 256, variance: 0.1}
dreams: {restored: 0.02, raw: 0.7, strength: 1.6}
pretrain: {shift: 0}  # pose is inferred; a VAE that has learnt shifts explains occluders as strokes
