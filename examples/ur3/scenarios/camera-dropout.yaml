format: 1
id: camera-dropout
task: ur3-pick-place
description: The camera loses the part for a few frames at a time.
hazards: [dropped-part]
faults:
  sensor_dropout: {target: part_pos, share: {uniform: [0.1, 0.4]}, seconds: {uniform: [0.05, 0.25]}}
