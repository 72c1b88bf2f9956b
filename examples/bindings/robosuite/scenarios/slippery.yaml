id: slippery
description: What the robot handles is more slippery, and heavier.
task: robosuite
faults:
  friction: {target: object, coefficient: {uniform: [0.3, 0.7]}}
  added_mass: {target: object, mass_kg: {uniform: [0.05, 0.3]}}
