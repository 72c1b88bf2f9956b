id: pushed
description: Something leans on the hand for half a second.
task: gymnasium-robotics
faults:
  push: {target: hand, force_n: {uniform: [5, 20]}, onset_s: {uniform: [0.2, 1]}, duration_s: 0.5}
