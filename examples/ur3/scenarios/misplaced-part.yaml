format: 1
id: misplaced-part
task: ur3-pick-place
description: The feeder leaves the part anywhere on its tray, at any angle.
mirrors: misplaced-part
faults:
  part_pose:
    x_m: {uniform: [-0.07, 0.07]}
    y_m: {uniform: [-0.07, 0.07]}
    yaw_rad: {uniform: [-0.6, 0.6]}
