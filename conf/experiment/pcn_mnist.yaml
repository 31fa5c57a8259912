# @package _global_
defaults:
  - override /data: mnist
  - override /model: pcn

data: {batch_size: 256, shift: 1}
model:
  network: {part: dense_stack, hidden: [512, 256]}
  steps: 4
  label_smoothing: 0.1
  optimizer: {rate: 0.004, weight_decay: 0.1}
# In bf16, a prediction's rounding can be larger than its error.
trainer: {max_epochs: 10, precision: 32-true}
show: [{part: explain}]
