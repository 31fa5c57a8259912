# Arguments of Lightning's Trainer. Add any other with +trainer.name=value.
accelerator: auto
devices: 1
num_nodes: 1
precision: auto  # bf16-mixed where the hardware has it, else 32-true
max_epochs: 10
limit_train_batches: null
limit_val_batches: null
log_every_n_steps: 20
enable_progress_bar: true
