# The noise levels, on validation data alone. The defaults of egem_* come from here.
- experiment=egem_mnist model.input_noise=0,0.1,0.2 model.output_noise=0,0.1,0.2 seed=0,1,2
  data.val_size=2000 score=[val] compare=false report=false
- experiment=egem_characters model.input_noise=0,0.1,0.2 model.output_noise=0,0.0002 seed=0,1,2
  score=[val] compare=false report=false
