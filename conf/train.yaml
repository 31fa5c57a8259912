defaults:
  - common
  - _self_
  - data: mnist_sample
  - model: vae
  - inference: null
  - trainer: default
  - logger: local
  - experiment: demo
  - override hydra/job_logging: none

name: ${hydra:runtime.choices.experiment}
seed: 0
resume: null     # a run to continue
score: [test]    # the splits to score in the end: val, test or both
show: []         # tasks whose figures go into the report
compare: true    # score a generative model before any update as well
few_shot: false  # the fit is too small to split over devices

hydra:
  help:
    header: Train an experiment, or a named sweep with sweep=NAME. With no arguments, a demo.
