# @package _global_
others: []    # more runs to compare with
samples: 300  # images for each kind and severity of damage

task:
  part: robustness
  others: ${others}
  samples: ${samples}
