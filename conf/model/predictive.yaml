part: predictive
reader: {part: pooled_code}
head: {hidden: [512, 512], dropout: 0.2}
inference: ${oc.select:inference,${world_inference}}
dreams: ${dreams}
label_smoothing: 0.1
mirrored: false   # also read the mirror image, for classes that a mirror does not change
untrained: false  # the control: the same head on a random dictionary
optimizer: {rate: 0.001, weight_decay: 0.1}
