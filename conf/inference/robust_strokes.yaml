# For a predictive model of objects: as `robust`, with latents for how the strokes are drawn and
# for their polarity. Its head has learnt from dreams, so it is trusted more, and fewer steps do.
defaults:
  - robust
  - _self_

steps: 10
temperature: 20
first_pass: 0.7
likelihood: {grain: true}
start: {poses: 60, groups: 18}
prune: [[0, 8], [3, 3]]
deformations: [{part: pose}, {part: pen}, {part: defocus}, {part: polarity}, {part: lighting}]
blocks:
  pen: {prior: {part: normal}, update: {part: adam, rate: 0.2, betas: [0.7, 0.95]}}
  polarity: {prior: {part: normal, scale: 0.045}, update: {part: held}}  # inverting costs 250 nats
