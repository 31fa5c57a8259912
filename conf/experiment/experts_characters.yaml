# @package _global_
defaults:
  - experts
  - override /data: characters

data: {shots: 4, val_size: 0}  # data.shots=null uses all the data
