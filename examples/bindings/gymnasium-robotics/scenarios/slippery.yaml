id: slippery
description: What the robot handles is more slippery, and heavier.
task: [fetch-p*, shadow-block, shadow-egg, shadow-pen, adroit-*]   # The puck of fetch-slide is slippery already.
faults:
  friction: {target: object, coefficient: {uniform: [0.4, 0.8]}}
  added_mass: {target: object, mass_kg: {uniform: [0.02, 0.1]}}
