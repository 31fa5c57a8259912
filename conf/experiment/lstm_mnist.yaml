# @package _global_
defaults:
  - override /data: mnist
  - override /model: lstm

data: {rows: true, shots: 4, epoch_batches: 40}  # data.shots=null trains on all the data
model: {features: {units: 100}, input_noise: 0.3}
trainer: {max_epochs: 7}
