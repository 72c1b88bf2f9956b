id: late
task: balance
description: Commands go over a slow wireless link.
faults:
  command_latency: {seconds: {uniform: [0.08, 0.1]}}
