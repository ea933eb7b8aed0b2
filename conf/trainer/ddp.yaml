defaults: [cpu, _self_]
accelerator: auto
devices: 2
strategy: ddp_spawn
