part: vae
latent_dim: ${latent_dim}
encoder: {part: conv_encoder}
decoder: {part: conv_decoder}
likelihood: {part: gaussian, variance: "${variance}"}
optimizer: {rate: 0.003, weight_decay: 0.01}
