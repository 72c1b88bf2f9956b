id: peg-slow-network
task: peg-insertion
description: Commands come late while it feels its way in.
hazards: [jammed-peg]
faults:
  sensor_bias: {target: hole_pos, size: {uniform: [0.001, 0.003]}}
  command_latency: {seconds: {uniform: [0.01, 0.04]}}
