# @package _global_
# A small convolutional network on the sparse code: the best choice with thousands of labels.
stages: [[96, 96], [192, 192], [256, 256]]
model:
  reader: {part: convolved_code, stages: "${stages}"}
  head: {hidden: [], dropout: 0.0}
  optimizer: {rate: 0.003, muon: 0.05, warmup: 0.1}
