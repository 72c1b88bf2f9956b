format: 1
task: ur3-pick-place
kind: python
entry: policy.py:BySight
observations: [rgb, depth, tool_pos, tool_yaw, gripper_width, bin_pos, obstacle_pos]
description: Finds the red part in the camera's images, and hands its pose to the network of `robust`.
