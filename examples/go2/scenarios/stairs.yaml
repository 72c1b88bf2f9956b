id: stairs
task: go2-walk
faults:
  stairs: {target: floor, rise_m: {uniform: [0.08, 0.15]}}
