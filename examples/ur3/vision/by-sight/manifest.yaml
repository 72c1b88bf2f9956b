format: 1
task: ur3-pick-place
kind: python
entry: policy.py:BySight
observations: [rgb, depth, tool_pos, tool_yaw, gripper_width, bin_pos, obstacle_pos]
description: Finds the red part in the camera's images, and hands its pose to the network of `robust`.
units: {tool_pos: m, tool_yaw: rad, gripper_width: m, bin_pos: m, obstacle_pos: m}
action: {mode: delta, scale: [0.05, 0.05, 0.05, 0.25, 1]}
control_hz: 20
