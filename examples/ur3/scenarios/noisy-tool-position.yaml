format: 1
id: noisy-tool-position
task: ur3-pick-place
description: The tool's reported position jitters.
faults:
  sensor_noise: {target: tool_pos, std: {uniform: [0.0005, 0.002]}}
