# @package _global_
samples: 48
seed: 0
source: null  # the walk's ends: a class, an index or an image file; by default the first two samples
target: null

task:
  part: sample
  samples: ${samples}
  seed: ${seed}
  source: ${source}
  target: ${target}
