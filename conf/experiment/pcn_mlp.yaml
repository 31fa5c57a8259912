# @package _global_
# A small MLP, for one epoch: quick enough to compare rules on.
defaults:
  - override /data: mnist
  - override /model: pcn

data: {batch_size: 256}
model:
  network: {part: dense_stack, hidden: [128, 128, 128]}
  steps: 5
  state_rate: 0.05
  measure_every: 20
  optimizer: {rate: 0.005}
trainer: {max_epochs: 1, precision: 32-true}
