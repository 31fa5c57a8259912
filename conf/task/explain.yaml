# @package _global_
source: null  # a class, an index or a file; by default the first sample
damage: null  # a kind of damage to do to an image first, such as lines

task:
  part: explain
  source: ${source}
  damage: ${damage}
