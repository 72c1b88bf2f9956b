format: 1
id: knocked-camera
task: ur3-pick-place
description: Someone has bumped the camera.
faults:
  camera_pose: {turn_rad: {uniform: [0.0, 0.03]}, shift_m: {uniform: [0.0, 0.005]}}
