# @package _global_
defaults:
  - experts
  - override /data: mnist

data: {shots: 4, val_size: 0}  # data.shots=null uses all the data
