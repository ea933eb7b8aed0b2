# Any argument of Lightning's Trainer may be added, as in +trainer.max_time=00:01:00:00.
accelerator: ${oc.env:CHORDNET_DEVICE,cpu}
devices: 1
num_nodes: 1
strategy: auto
precision: 32-true
enable_progress_bar: true
# Run the model through torch.compile.
compile: false
