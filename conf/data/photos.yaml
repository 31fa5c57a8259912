defaults:
  - files
  - _self_

part: photos
size: null  # the side of the square whose area the backbone sees; null leaves it to the fit
