# @package _global_
others: []         # more runs to compare with
corruptions: null  # an .npz of named arrays, or the folder of MNIST-C or CIFAR-10-C; else our suite
samples: null      # images for each kind and severity: all of a file's, or 300 for the suite

task:
  part: robustness
  others: ${others}
  corruptions: ${corruptions}
  samples: ${samples}
