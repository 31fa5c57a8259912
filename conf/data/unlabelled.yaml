defaults:
  - files

labelled: false
