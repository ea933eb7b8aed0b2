defaults: [cpu, _self_]
accelerator: auto
