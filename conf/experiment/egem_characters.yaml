# @package _global_
defaults:
  - override /data: paper_characters
  - override /model: egem
  - override /inference: egem

few_shot: true
data: {batch_size: 256, epoch_batches: 200}
# The variance only tempers the probabilities: Adam takes the same steps at any value.
model: {units: 10, input_noise: 0.2, output_noise: 0.0002, likelihood: {variance: 5.0}}
trainer: {max_epochs: 10, precision: 32-true}
show: [{part: explain}]
