task: go2-walk
kind: torchscript
entry: policy.pt
observations: [gyro, gravity, command, joint_angles, joint_velocities, last_action]
action: {mode: absolute, scale: 0.25}
control_hz: 50
description: A Go2 walking policy of RoboGauge (wty-yy/RoboGauge, MIT).
