task: go1-walk
kind: onnx
entry: go1_policy.onnx
observations: [linear_velocity, gyro, gravity, joint_angles, joint_velocities, last_action, command]
units: {linear_velocity: m/s, gyro: rad/s, gravity: g, joint_angles: rad, joint_velocities: rad/s, command: m/s}
action: {mode: absolute, scale: 0.5}
control_hz: 50
description: The Go1 walking policy of MuJoCo Playground (Google DeepMind, Apache-2.0).
