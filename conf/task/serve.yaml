# @package _global_
defaults:
  - /inference@task.second_look: robust  # for a damaged digit, if the model is a VAE's

checkpoint: null  # without model=, the page starts empty and is taught
report: false
host: 127.0.0.1   # 0.0.0.0 lets other machines in
port: null        # 8000, or any free one if that is taken
names: []         # further names that this machine may have in the address
photos: false     # without model=: learn photographs, with the extra `photos`

task:
  part: serve
  host: ${host}
  port: ${port}
  names: ${names}
  photos: ${photos}
