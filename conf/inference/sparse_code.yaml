# For a predictive model: explain each image by its sparse code, and not under the world.
sparse_code: true
steps: 30
