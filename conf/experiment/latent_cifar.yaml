# @package _global_
defaults:
  - /recipe/two_stages
  - override /data: cifar10
  - override /model: latent
  - override /inference: thesis

variance: 0.01
pretrain: {max_epochs: 8}
model: {noise: 1.0, head: {dropout: 0.3}}
trainer: {max_epochs: 20}
show:
  - {part: morph, source: car, target: plane, steps: 200}
