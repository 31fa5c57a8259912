part: vae
latent_dim: ${latent_dim}
encoder: {part: conv_encoder}
decoder: {part: dense_decoder, hidden: 256}
likelihood: {part: laplace, scale: 0.2}
optimizer: {rate: 0.003}
