part: latent_classifier
finetune: ${finetune}
head: {hidden: [512, 512], dropout: 0.1}
noise: 0.5  # posterior standard deviations, added to the codes in training
label_smoothing: 0.1
inference: ${inference}
optimizer: {rate: 0.003, weight_decay: 0.1}
