# The most probable code under the VAE's own prior.
steps: 30
tolerance: 0.01
start: {part: guess}
likelihood: null
blocks:
  code:
    prior: {part: normal}
    update: {part: adam, rate: 0.05}
