kind: mujoco
description: A Booster T1 is told to walk straight ahead for 10 s.
model: model/scene_mjx_feetonly_flat_terrain.xml
entry: walk.py:Walk
period_s: 0.02
time_limit_s: 10
observations: [linear_velocity, gyro, gravity, command, joint_angles, joint_velocities, last_action, gait]
last_action: last_action
action: {mode: absolute, scale: 1}
objects: {trunk: Trunk, left_foot: left_foot_link, right_foot: right_foot_link, floor: floor}
upright: Trunk
parameters:
  speed_m_s: {default: 0.5, range: [0, 1], unit: m/s}
metrics:
  tracking_error: {reduce: mean, unit: m/s, range: [0, 1], better: lower}
