part: latent_classifier
finetune: ${finetune}
head: {hidden: [512, 512], dropout: 0.2}
noise: 1.0
label_smoothing: 0.0
inference: ${inference}
optimizer: {rate: 0.003, weight_decay: 0.1}
