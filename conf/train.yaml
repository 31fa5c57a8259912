defaults:
  - common
  - _self_
  - data: mnist_sample
  - model: vae
  - inference: null
  - trainer: default
  - logger: local
  - experiment: demo
  - sweep: null
  - override hydra/job_logging: none

name: ${hydra:runtime.choices.experiment}
seed: 0
resume: null     # a run to continue
score: [test]    # the splits to score in the end: val, test or both
show: []         # tasks whose figures go into the report
published: {}    # a paper's figures, to show beside this run's
few_shot: false  # the fit is too small to split over devices

hydra:
  help:
    header: Train an experiment. With no arguments, a demo on the bundled MNIST sample.
