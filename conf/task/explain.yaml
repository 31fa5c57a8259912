# @package _global_
source: null  # a class, an index or a file; by default the first sample

task:
  part: explain
  source: ${source}
