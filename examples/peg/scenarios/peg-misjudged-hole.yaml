id: peg-misjudged-hole
task: peg-insertion
description: The camera is off by several times the room in the hole.
hazards: [jammed-peg]
faults:
  sensor_bias: {target: hole_pos, size: {uniform: [0.001, 0.004]}}
