defaults:
  - common
  - _self_
  - task: classify
  - inference: stored
  - trainer: default
  - logger: local
  - override hydra/job_logging: none

name: ${task.part}
# Typed as model=: a run's folder, a checkpoint or a saved classifier.
checkpoint: ???
input: null  # a file or folder; without it, a split of the run's own data
split: test
data:        # how to read a table of sequences, where the file alone does not say
  time: null
  channels: null
  label: null
  id: null
  steps: null

hydra:
  help:
    header: Use a trained model, as in `model=RUN input=PATH` or `model=RUN task=explain`.
