# @package _global_
defaults:
  - override /data: mnist
  - override /model: egem
  - override /inference: egem

few_shot: true
data: {rows: true, shots: 4, epoch_batches: 200}
model: {units: 20, input_noise: 0.1, output_noise: 0.2}
trainer: {max_epochs: 10, precision: 32-true}
show: [{part: explain}]
