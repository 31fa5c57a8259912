# Table 1 of the EGEM paper: EGEM at the default noise, at more input noise and with none; then
# the forward LSTM and nearest neighbour.
- experiment=egem_mnist,egem_characters data.selection=clustered,random model.input_noise=0.1,0.2
  seed=0,1,2,3,4 report=false
- experiment=egem_mnist,egem_characters data.selection=clustered,random model.input_noise=0
  model.output_noise=0 seed=0,1,2,3,4 report=false
- experiment=lstm_mnist,lstm_characters data.selection=clustered,random seed=0,1,2,3,4 report=false
- experiment=lstm_mnist,lstm_characters data.shots=null seed=0,1,2,3,4 report=false
- experiment=nearest_mnist,nearest_characters data.selection=clustered,random
  model.distance=euclidean,dtw seed=0,1,2,3,4 report=false
