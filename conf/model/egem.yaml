part: lstm_experts
units: 10
input_noise: 0.1
output_noise: 0.0
likelihood: {part: gaussian, variance: 1.0}
inference: ${inference}
optimizer: {rate: 0.04, warmup: 0.025, clip: 0.1}
