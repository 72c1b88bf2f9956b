id: slippery
description: The cube or the peg is more slippery, and heavier.
task: aloha
faults:
  friction: {target: object, coefficient: {uniform: [0.4, 0.8]}}
  added_mass: {target: object, mass_kg: {uniform: [0.01, 0.05]}}
