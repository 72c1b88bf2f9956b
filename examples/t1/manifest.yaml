task: t1-walk
kind: onnx
entry: policy.onnx
observations: [linear_velocity, gyro, gravity, command, joint_angles, joint_velocities, last_action, gait]
action: {mode: absolute, scale: 1}
control_hz: 50
description: The T1 walking policy of MuJoCo Playground (Google DeepMind, Apache-2.0).
