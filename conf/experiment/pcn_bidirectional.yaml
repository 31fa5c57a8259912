# @package _global_
# One set of weights that classifies, draws and fills in.
defaults:
  - pcn_mnist
  - _self_

model:
  down: {part: dense_stack, hidden: [256, 512]}
  down_precision: 0.001
  steps: 3
  inference:  # how the trained network reads an image
    steps: 20
    update: {part: euler, rate: 0.8}
trainer: {max_epochs: 5}
show: [{part: explain}, {part: sample}]
