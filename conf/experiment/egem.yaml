# @package _global_
# LSTM experts on your own sequences.
defaults:
  - override /data: files
  - override /model: egem
  - override /inference: egem_bank

few_shot: true
data: {batch_size: 4096, val_size: 0.15, epoch_batches: 200}
model: {units: 20}
trainer: {max_epochs: 10, precision: 32-true}
show: [{part: explain}]
