part: predictive
head: {hidden: [512, 512], dropout: 0.2}
inference: ${oc.select:inference,${world_inference}}
label_smoothing: 0.1
sharpness: 1.0
untrained: false  # the control: the same head on a random dictionary
optimizer: {rate: 0.001, weight_decay: 0.1}
