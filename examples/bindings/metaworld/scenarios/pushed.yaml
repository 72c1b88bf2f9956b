id: pushed
description: Something leans on the wrist for half a second.
task: metaworld
faults:
  push: {target: wrist, force_n: {uniform: [50, 150]}, onset_s: {uniform: [0, 0.1]}, duration_s: 0.5}
