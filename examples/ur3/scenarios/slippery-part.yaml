format: 1
id: slippery-part
task: ur3-pick-place
description: An oily or polished part.
hazards: [dropped-part]
mirrors: oily-part
faults:
  friction: {target: part, coefficient: {uniform: [0.15, 0.4]}}
