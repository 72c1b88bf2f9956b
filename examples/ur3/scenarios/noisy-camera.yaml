format: 1
id: noisy-camera
task: ur3-pick-place
description: The part's estimated pose jitters.
faults:
  sensor_noise:
    - {target: part_pos, std: {uniform: [0.001, 0.004]}}
    - {target: part_yaw, std: {uniform: [0.02, 0.08]}}
