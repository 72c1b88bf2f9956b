id: shove
task: go1-walk
description: A hard, short shove from any side.
faults:
  push: {target: trunk, force_n: {uniform: [30, 60]}, onset_s: {uniform: [1, 8]}, duration_s: 0.1}
