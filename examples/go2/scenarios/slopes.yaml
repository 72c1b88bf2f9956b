id: slopes
task: go2-walk
faults:
  slope: {target: floor, angle_rad: {uniform: [-0.2, 0.2]}}
