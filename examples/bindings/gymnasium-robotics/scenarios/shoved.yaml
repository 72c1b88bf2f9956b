id: shoved
description: Something leans on the gripper for half a second. It is welded to its target, so this moves it by only millimetres.
task: fetch-*
faults:
  push: {target: hand, force_n: {uniform: [200, 500]}, onset_s: {uniform: [0.2, 1]}, duration_s: 0.5}
