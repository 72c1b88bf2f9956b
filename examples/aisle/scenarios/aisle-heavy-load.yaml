id: aisle-heavy-load
task: aisle-crossing
description: A heavy load takes longer to stop.
hazards: [person-struck]
faults:
  payload: {mass_kg: {uniform: [20, 45]}}
