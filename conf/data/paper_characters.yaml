# The EGEM paper's protocol.
defaults:
  - characters

positions: true
shots: 4
