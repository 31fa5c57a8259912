# Every rule beside backprop. epc finds its own, lower state rate, and ipc needs a higher one.
- experiment=pcn_mlp,pcn_conv model.rule=backprop,pc,nudging seed=0,1,2 report=false
- experiment=pcn_mlp,pcn_conv model.rule=epc model.state_rate=null seed=0,1,2 report=false
- experiment=pcn_mlp model.rule=ipc model.state_rate=0.3 seed=0,1,2 report=false
- experiment=pcn_conv model.rule=ipc model.state_rate=0.2 model.optimizer.rate=0.005 seed=0,1,2
  report=false
