# @package _global_
# An MLP of 32 layers, with μPC's scaling.
defaults:
  - override /data: mnist
  - override /model: pcn

data: {batch_size: 256, shift: 1}
model:
  network: {part: mupc_stack, depth: 32, width: 128}
  rule: epc
  steps: 2
  state_rate: 0.003
  label_smoothing: 0.1
  optimizer: {rate: 0.1, weight_decay: 0.01}
trainer: {max_epochs: 5, precision: 32-true}
show: [{part: explain}]
