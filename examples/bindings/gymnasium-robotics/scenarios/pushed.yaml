id: pushed
description: Something leans on the hand for half a second.
task: [shadow-*, adroit-*]
faults:
  push: {target: hand, force_n: {uniform: [2, 8]}, onset_s: {uniform: [0.2, 1]}, duration_s: 0.5}
