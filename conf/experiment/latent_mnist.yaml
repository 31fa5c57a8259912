# @package _global_
defaults:
  - /recipe/two_stages
  - override /data: mnist
  - override /model: latent
  - override /inference: thesis

variance: 0.05
pretrain: {max_epochs: 6}
trainer: {max_epochs: 20}
show:
  - {part: morph, source: 9, target: 6, steps: 200}
