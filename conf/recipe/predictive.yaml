# @package _global_
# Features and a world without labels, then the head.
defaults:
  - /model@pretrain.model: label_free

features: null  # a predictive run whose first stage to use; without it, one is trained

pretrain:
  batch_size: 128
  shift: ${data.shift}
