# wandb sweep --project digits examples/wandb_sweep.yaml
# Then, in the repository's root on each machine, the `wandb agent` command that it prints.
program: train.py
method: bayes
run_cap: 20
metric: {name: objective, goal: minimize}
parameters:
  latent_dim: {distribution: int_uniform, min: 4, max: 64}
  model.optimizer.rate: {distribution: log_uniform_values, min: 0.0003, max: 0.01}
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - experiment=demo
  - logger=wandb
  - score=[val]
  - ${args_no_hyphens}  # key=value, as Hydra takes them
