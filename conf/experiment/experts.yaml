# @package _global_
defaults:
  - override /data: files
  - override /model: few_shot

extend: null  # a run of these experts, to which the data's examples are added
image_size: 28
pages: true
turns: false  # true if an image may be turned any way
few_shot: true
compare: false
show: [{part: explain}]
