# @package _global_
source: null  # a class, an index or an image file
target: null
steps: 300
pairs: 0      # also measure the success rate over this many random pairs

task:
  part: morph
  source: ${source}
  target: ${target}
  steps: ${steps}
  pairs: ${pairs}
