id: peg-noisy-force
task: peg-insertion
description: A noisy force sensor, and a misjudged hole.
hazards: [jammed-peg]
faults:
  sensor_bias: {target: hole_pos, size: {uniform: [0.001, 0.003]}}
  sensor_noise: {target: force, std: {uniform: [0.5, 2]}}
