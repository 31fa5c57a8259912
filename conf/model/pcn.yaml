part: predictive_coding
network: ???  # a registered Stack: dense_stack, conv_stack, mupc_stack, described_stack or your own
rule: pc      # or ipc, nudging, epc, backprop
steps: 8
state_rate: null  # null starts at the rule's own, and lowers it when inference overshoots
state_momentum: 0.5
output: cross_entropy  # or squared_error
precisions: null       # one for each block; by default 1
label_smoothing: 0.0
measure_every: 100  # batches between measurements of the disequilibrium and the cosines
optimizer: {rate: 0.003, weight_decay: 0.05, warmup: 0.05}
