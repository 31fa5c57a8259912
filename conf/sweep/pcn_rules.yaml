# Every rule beside backprop. ipc moves the weights at each step, so it takes smaller steps of
# them, and larger ones of the states.
- experiment=pcn_mlp,pcn_conv model.rule=backprop,pc,nudging,epc seed=0,1,2 report=false
- experiment=pcn_mlp,pcn_conv model.rule=ipc model.state_rate=0.1 model.optimizer.rate=0.002
  seed=0,1,2 report=false
