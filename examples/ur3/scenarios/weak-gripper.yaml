format: 1
id: weak-gripper
task: ur3-pick-place
description: A worn gripper gives a fraction of its rated force.
hazards: [dropped-part]
faults:
  actuator_saturation: {target: gripper, effort_share: {uniform: [0.15, 0.4]}}
