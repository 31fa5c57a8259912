# @package _global_
# The sparse code, averaged over a few cells: the best choice with few labels.
model:
  reader: {part: pooled_code}
  mirrored: ${oc.select:data.flip,false}
