format: 1
id: low-sun
task: ur3-pick-place
description: Sunlight from a window falls into the lens.
faults:
  glare: {strength: {uniform: [0.05, 0.6]}}
