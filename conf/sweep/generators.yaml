# LSTM experts with the engine's other parts, beside the few-shot default, on validation data.
- experiment=egem_characters inference=egem,egem_bank,egem_warp seed=0,1,2,3,4 score=[val]
  report=false
- experiment=experts_characters data.val_size=300 seed=0,1,2,3,4 score=[val] report=false
