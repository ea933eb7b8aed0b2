defaults: [default, _self_]
devices: 2
strategy: ddp_spawn
