# @package _global_
defaults:
  - override /data: files
  - override /model: few_shot

extend: null  # a run of these experts, to which the data's new classes are added
image_size: 28  
compare: false
show: [{part: explain}]
