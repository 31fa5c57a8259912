# @package _global_
defaults:
  - override /data: paper_characters
  - override /model: lstm

data: {epoch_batches: 10}  # data.shots=null trains on all the data
model: {features: {units: 200}, optimizer: {rate: 0.008}}
trainer: {max_epochs: 32}
