# @package _global_
# A frozen DINOv2, for photographs. It needs the extra `photos`, and downloads 88 MB once.
image_size: 224
first_epochs: 1  # it does not read the sparse code, and world=scenes is fitted in one pass
world_inference: {first_pass: 0.0}  # a damaged image is read once, and not twice
model:
  reader: {part: dinov2}
  head: {hidden: [1024], dropout: 0.5}
  optimizer: {rate: 0.001, weight_decay: 0.1}
  weights: null  # a safetensors file to use in place of the download
