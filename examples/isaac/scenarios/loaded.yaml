id: loaded
task: balance
description: The cart carries a load.
faults:
  payload: {target: cart, mass_kg: {uniform: [1.5, 2.5]}}
