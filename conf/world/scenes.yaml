# @package _global_
# Any images.
defaults:
  - /inference@world_inference: robust_field

world: {part: scenes, turning: true}
