plugins: []   # modules to import, which register your own parts
report: true  # write figures/ and report.html
figures:
  format: png  # of the files in figures/; pdf or svg for a paper
objective: null  # the metric that a search goes by; by default the validation error

hydra:
  run:
    dir: outputs/${name}_${run_id:}
  sweep:
    dir: outputs/sweep_${run_id:}
    subdir: ${job_name:${hydra.overrides.task}}
  # A run writes its own config.yaml, once it knows that the folder is free.
  output_subdir: null
  job:
    chdir: false
  hydra_logging:
    loggers:  # these would report each request of a download, and each font cache
      httpx: {level: WARNING}
      httpx2: {level: WARNING}
      matplotlib: {level: WARNING}
  callbacks:
    sweep:
      _target_: pplightning.runs.cli.SweepStart
  help:
    footer: "Change any setting with key=value, or sweep with -m key=a,b. See docs/commands.md."
