format: 1
id: dim-cell
task: ur3-pick-place
description: Half of the lamps are out, and something casts a shadow.
faults:
  dim_light: {light_share: {uniform: [0.3, 0.7]}}
  shadow: {darkness: {uniform: [0.2, 0.5]}}
  pixel_noise: {std: {uniform: [0.0, 0.02]}}
