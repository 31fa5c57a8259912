defaults:
  - default

devices: auto  # every GPU; a number also gives that many CPU processes
