# Any argument of Lightning's Trainer may be added, as in trainer.max_time=00:01:00:00.
accelerator: ${oc.env:CHORDNET_DEVICE,cpu}
