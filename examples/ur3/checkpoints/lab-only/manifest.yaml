format: 1
task: ur3-pick-place
kind: onnx
entry: policy.onnx
observations: [part_pos, part_yaw, tool_pos, tool_yaw, gripper_width, bin_pos, obstacle_pos]
description: Trained in the nominal scene, with no fault.
units: {part_pos: m, part_yaw: rad, tool_pos: m, tool_yaw: rad, gripper_width: m, bin_pos: m, obstacle_pos: m}
action: {mode: delta, scale: [0.05, 0.05, 0.05, 0.25, 1]}
control_hz: 20
