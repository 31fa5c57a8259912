part: lstm_experts
exemplars: null  # codes an expert; by default one an example, up to 8
units: 10
input_noise: 0.1
output_noise: 0.0
likelihood: {part: gaussian, variance: 1.0}
inference: ${inference}
optimizer: {rate: 0.04, warmup: 0.025, clip: 0.1}
