# @package _global_
# A small convolutional network, for a fifth of an epoch: quick enough to compare rules on.
defaults:
  - override /data: mnist
  - override /model: pcn

data: {batch_size: 64, val_size: 1000}
model:
  network: {part: conv_stack, stages: [[8], [16], [32]]}
  steps: 5
  state_rate: 0.05
  measure_every: 20
  optimizer: {rate: 0.01}
trainer: {max_epochs: 1, limit_train_batches: 0.2, precision: 32-true}
