# @package _global_
defaults:
  - override /data: paper_characters
  - override /model: nearest

few_shot: true
