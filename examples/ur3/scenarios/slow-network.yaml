format: 1
id: slow-network
task: ur3-pick-place
description: Commands reach the controller late, as over a busy wireless link.
hazards: [collision]
faults:
  command_latency: {seconds: {uniform: [0.08, 0.14]}}
