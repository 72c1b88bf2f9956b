id: rough
task: go2-walk
faults:
  rough_ground: {target: floor, height_m: {uniform: [0.03, 0.08]}}
