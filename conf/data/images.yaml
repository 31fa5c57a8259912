defaults:
  - files
  - _self_

part: images
size: 28
