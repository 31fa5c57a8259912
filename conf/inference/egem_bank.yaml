# The same objective, far sooner: start from stored predictions and drop hopeless experts.
steps: 10
tolerance: 0.01
start: {part: bank, draws: 512, keep: 3}
blocks:
  code:
    prior: {part: simplex}
    update: {part: adam, rate: 0.02}
