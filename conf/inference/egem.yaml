# The paper's rule: from the uniform code, 50 Adam steps on the simplex for every expert.
steps: 50
tolerance: null
start: {part: guess}
prune: []  # pairs [iteration, hypotheses kept]
blocks:
  code:
    prior: {part: simplex}
    update: {part: adam, rate: 0.05, betas: [0.9, 0.99], bias_correction: false}
