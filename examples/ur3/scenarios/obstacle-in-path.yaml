format: 1
id: obstacle-in-path
task: ur3-pick-place
description: A fixture was left between the tray and the bin.
hazards: [collision]
faults:
  obstacle: {height_m: {uniform: [0.04, 0.12]}}
