# @package _global_
source: null  # a class, an index or a file; by default the first sample
region: null  # [top,left,height,width] of an image, or [start,length] of a sequence
steps: 100

task:
  part: restore
  source: ${source}
  region: ${region}
  steps: ${steps}
