part: supervised
features: {part: forward_lstm, units: 100}
head: {hidden: []}
label_smoothing: 0.1
optimizer: {rate: 0.01, weight_decay: 0.05, warmup: 0.1, clip: 1.0}
