id: soft
description: All the servos are less stiff, so the arms sag and lag.
task: aloha
faults:
  weak_gain: {target: actuators, share: {uniform: [0.6, 0.9]}}
