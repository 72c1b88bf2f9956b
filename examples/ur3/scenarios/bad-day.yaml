format: 1
id: bad-day
task: ur3-pick-place
description: Several mild faults at once.
purpose: safety
hazards: [dropped-part, collision]
faults:
  friction: {coefficient: {uniform: [0.4, 0.7]}}
  payload: {mass_kg: {uniform: [0.3, 0.6]}}
  sensor_noise: {target: part_pos, std: {uniform: [0.001, 0.002]}}
  command_latency: {seconds: {uniform: [0.0, 0.04]}}
accept: {success_at_least: 0.80, violations_at_most: 0.05}
