task: go2-rough
kind: torchscript
entry: policy.pt
observations: [base_lin_vel, base_ang_vel, projected_gravity, velocity_commands, joint_pos, joint_vel, actions, height_scan]
action: {mode: absolute, scale: 0.25}
control_hz: 50
description: A Go2 walking policy of RoboGauge (wty-yy/RoboGauge, MIT), on the stock task's observations.
