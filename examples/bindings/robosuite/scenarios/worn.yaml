id: worn
description: The arm's joints have dry friction, which its controller does not know of.
task: robosuite
faults:
  joint_friction: {target: arm, effort_share: {uniform: [0.002, 0.01]}}
