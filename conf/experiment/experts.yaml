# @package _global_
defaults:
  - override /data: sequences
  - override /model: few_shot

extend: null  # a run of these experts, to which the data's new classes are added
few_shot: true
compare: false
show: [{part: explain}]
