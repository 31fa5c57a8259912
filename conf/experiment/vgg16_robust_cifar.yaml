# @package _global_
# The rival on damaged images: VGG16 with predictive_cifar's dreams, for as long as that trains.
defaults:
  - vgg16_cifar
  - _self_

model: {dreams: 0.6, dream_strength: 0.85, scales: [0.5, 0.5, 0.75, 0.75, 1, 1, 1]}
