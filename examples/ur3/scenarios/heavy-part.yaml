format: 1
id: heavy-part
task: ur3-pick-place
description: A part of two to four times the usual mass.
hazards: [dropped-part]
mirrors: heavy-part
faults:
  payload: {mass_kg: {uniform: [0.5, 1.0]}}
