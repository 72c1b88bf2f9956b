id: aisle-poor-scanner
task: aisle-crossing
description: The scans are noisy and late.
hazards: [person-struck]
faults:
  sensor_noise: {target: ranges, std: {uniform: [0.01, 0.03]}}
  observation_latency: {target: ranges, seconds: {uniform: [0.05, 0.2]}}
