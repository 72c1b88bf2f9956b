id: pushed
task: go2-walk
faults:
  push: {target: torso, force_n: {uniform: [50, 120]}, onset_s: {uniform: [2, 8]}, duration_s: 0.2}
