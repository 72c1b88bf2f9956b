kind: mujoco
description: A bench arm carries a load over a divider, and holds it 2 cm above a place on the table.
model: arm.xml
entry: carry.py:Carry
period_s: 0.02
time_limit_s: 6
success_for_s: 0.3
observations: {joint_angles: rad, joint_velocities: rad/s, load_pos: m, goal_pos: m}
action: {mode: absolute, scale: 1}
objects: {load: load, forearm: forearm}
actuators: {arm: "*"}
avoid: [table, divider]
metrics:
  miss_m: {reduce: last, unit: m, range: [0, 1], better: lower}
failure_modes:
  collision: contacts
  misplacement: {measure: miss_m, above: 0.008}
