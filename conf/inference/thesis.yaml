# z ← z + dt · Jᵀ Σ⁻¹ (x − g(z)), from the encoder's code and with no prior.
steps: 10
tolerance: null
start: {part: guess}
likelihood: null  # the model's own
blocks:
  code:
    prior: {part: flat}
    update: {part: euler, rate: 0.003}  # dt; it is halved for a sample whose step overshoots
