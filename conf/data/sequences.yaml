defaults:
  - files
  - _self_

part: sequences
