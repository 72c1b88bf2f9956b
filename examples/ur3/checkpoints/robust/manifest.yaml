format: 1
task: ur3-pick-place
kind: onnx
entry: policy.onnx
observations: [part_pos, part_yaw, tool_pos, tool_yaw, gripper_width, bin_pos, obstacle_pos]
description: Trained long, under every kind of fault.
