# Table 1 of the EGEM paper: EGEM at both levels of input noise, and with no noise; then
# the forward LSTM and nearest neighbour.
- experiment=egem_mnist,egem_characters data.selection=clustered,random model.input_noise=0.1,0.2
  seed=0,1,2,3,4 report=false
- experiment=egem_mnist,egem_characters data.selection=clustered,random model.input_noise=0
  model.output_noise=0 seed=0,1,2,3,4 report=false
- experiment=lstm_mnist,lstm_characters data.selection=clustered,random seed=0,1,2,3,4 report=false
- experiment=lstm_mnist data.shots=null seed=0,1,2,3,4 report=false
- experiment=lstm_characters data.shots=null data.val_size=140 seed=0,1,2,3,4 report=false
- experiment=nearest_mnist,nearest_characters data.selection=clustered,random
  model.distance=euclidean,dtw seed=0,1,2,3,4 report=false
