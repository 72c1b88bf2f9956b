kind: mujoco
description: A Unitree Go2 is told to walk straight ahead for 10 s.
model: go2.xml
entry: walk.py:Walk
floor: true
period_s: 0.02
timestep_s: 0.002
time_limit_s: 10
observations: [gyro, gravity, command, joint_angles, joint_velocities, last_action]
last_action: last_action
action: {mode: absolute, scale: 0.25}
objects: {torso: base_link, floor: floor}
actuators: {legs: "*"}
parameters:
  speed_m_s: {default: 0.8, range: [0, 1.5], unit: m/s}
metrics:
  tracking_error: {reduce: mean, unit: m/s, range: [0, 1], better: lower}
  mechanical_power: {range: [0, 1000]}
  foot_slip: {feet: [FL, FR, RL, RR], range: [0, 20]}
