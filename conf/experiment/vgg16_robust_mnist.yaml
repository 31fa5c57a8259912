# @package _global_
# The rival on damaged digits: VGG16 with predictive_mnist's dreams, for as long as that trains.
defaults:
  - vgg16_mnist
  - _self_

model:
  dreams: 0.7
  dream_strength: 1.6
  optimizer: {rate: 0.0015, muon: 0.05, bias_factor: 12, warmup: 0.1}
trainer: {max_epochs: 2}
