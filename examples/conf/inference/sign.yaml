steps: 10
blocks:
  code:
    prior: {part: normal}
    update: {part: sign_descent, rate: 0.05}
