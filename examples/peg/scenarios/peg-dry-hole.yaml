id: peg-dry-hole
task: peg-insertion
description: A misjudged hole that has not been oiled.
hazards: [jammed-peg]
faults:
  sensor_bias: {target: hole_pos, size: {uniform: [0.001, 0.003]}}
  friction: {coefficient: {uniform: [0.5, 0.9]}}
