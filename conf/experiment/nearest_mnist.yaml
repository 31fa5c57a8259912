# @package _global_
defaults:
  - override /data: mnist
  - override /model: nearest

few_shot: true
data: {rows: true, shots: 4}
