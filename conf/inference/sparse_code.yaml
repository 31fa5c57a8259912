# For a predictive model: explain each image by its sparse code, and not under the world.
generator: sparse_code
steps: 30
blocks:
  code: {prior: {part: sparse}, update: {part: euler, rate: 0.03}}
  tone: {update: {part: euler, rate: 0.03}}
