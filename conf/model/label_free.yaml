part: label_free
units: ${units}
sparsity: 0.4
world: ${world}
optimizer: {rate: 0.003}
