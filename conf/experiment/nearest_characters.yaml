# @package _global_
defaults:
  - override /data: characters
  - override /model: nearest

few_shot: true
data: {positions: true, shots: 4}
