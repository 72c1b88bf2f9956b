kind: mujoco
description: A Unitree Go1 is told to walk straight ahead at 0.8 m/s for 10 s.
model: model/scene_mjx_feetonly_flat_terrain.xml
entry: task.py:Walk
period_s: 0.02
time_limit_s: 10
observations:
  linear_velocity: m/s
  gyro: rad/s
  gravity: g
  joint_angles: rad
  joint_velocities: rad/s
  command: m/s
last_action: last_action
action: {mode: absolute, scale: 0.5}
objects: {trunk: trunk, floor: floor}
actuators: {legs: "*"}
