id: slow-network
task: go1-walk
description: Commands come up to two control ticks late.
faults:
  command_latency: {seconds: {uniform: [0.02, 0.04]}}
