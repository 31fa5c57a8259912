# @package _global_
defaults:
  - override /data: cifar10
  - override /model: pcn

data: {flip: true, shift: 2, batch_size: 192, val_size: 2000}
model:
  network: {part: conv_stack, stages: [[64], [128, 128], [256, 256], [256]], norm: true}
  rule: epc  # its errors are exact in bf16 too
  steps: 2
  label_smoothing: 0.1
  optimizer: {rate: 0.0015, muon: 0.05, weight_decay: 0.1, warmup: 0.1}
trainer: {max_epochs: 20}
show: [{part: explain}]
