part: supervised
features: {part: conv_encoder, width: "${latent_dim}"}
head: {hidden: [512, 512], dropout: 0.2}
label_smoothing: 0.1
optimizer: {rate: 0.002, weight_decay: 0.1}
