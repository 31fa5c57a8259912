# For damaged natural images under a Gaussian field: the image, the noise level and the trust in
# each value are solved for in turn.
steps: 6
first_pass: 0.1  # the feed-forward answer's least share of the logits
blocks:
  code: {prior: {part: normal}, update: {part: field_update}}
  noise: {prior: {part: flat}, update: {part: field_update}}
  trust: {prior: {part: flat}, update: {part: field_update}}
