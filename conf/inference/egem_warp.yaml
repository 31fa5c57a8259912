# LSTM experts that infer a time warp and a map of the channels as well.
steps: 15
start: {part: bank, draws: 512, keep: 5}
deformations:
  - {part: time_warp}
  - {part: channel_map}
blocks:
  code:
    prior: {part: simplex}
    update: {part: adam, rate: 0.03}
  warp:
    prior: {part: normal}
    update: {part: gauss_newton}
  channels:
    prior: {part: normal}
    update: {part: gauss_newton}
