# @package _global_
# Any images.
defaults:
  - /inference@world_inference: robust_field

world: {part: natural_scenes}
dreams: {restored: 0.6, raw: 0.0, strength: 0.85}
