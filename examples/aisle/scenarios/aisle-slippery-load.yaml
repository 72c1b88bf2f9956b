id: aisle-slippery-load
task: aisle-crossing
description: The load is in a plastic crate.
hazards: [lost-load]
faults:
  friction: {coefficient: {uniform: [0.25, 0.4]}}
