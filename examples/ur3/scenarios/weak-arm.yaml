format: 1
id: weak-arm
task: ur3-pick-place
description: The arm runs in a reduced-torque mode.
faults:
  actuator_saturation: {target: arm, effort_share: {uniform: [0.1, 0.25]}}
