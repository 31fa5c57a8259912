# For damaged images under a VAE: the code, pose, blur, lighting and noise are inferred together,
# from several starts, and the class is averaged over the best explanations.
steps: 20
temperature: 8
first_pass: 0.33  # the feed-forward answer's least share of the logits
level: true  # stretch each image to span [0, 1] first
likelihood: {part: robust}
start: {part: pose_bank, codes: 1000, poses: 100, groups: 24}
prune: [[0, 10], [6, 4]]
deformations: [{part: pose}, {part: defocus}, {part: lighting}]
blocks:
  code: {prior: {part: normal, scale: 0.8}, update: {part: adam, rate: 0.2, betas: [0.7, 0.95]}}
  pose: {prior: {part: normal, scale: 0.8}, update: {part: adam, rate: 0.12, betas: [0.7, 0.95]}}
  focus: {prior: {part: normal}, update: {part: adam, rate: 0.3, betas: [0.7, 0.95]}}
  light: {prior: {part: normal}, update: {part: adam, rate: 0.25, betas: [0.7, 0.95]}}
  noise: {prior: {part: normal}, update: {part: adam, rate: 0.25, betas: [0.7, 0.95]}}
