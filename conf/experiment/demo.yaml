# @package _global_
defaults:
  - /recipe/two_stages
  - /inference@second_look: robust
  - override /data: mnist_sample
  - override /model: latent
  - override /inference: thesis

latent_dim: 32
variance: 0.05
pretrain: {max_epochs: 12, batch_size: 64}
data: {batch_size: 128}
trainer: {max_epochs: 25}
show:
  - {part: morph, source: 9, target: 6, steps: 100}
  - {part: robustness, samples: 20, severities: [3], inference: "${second_look}"}
