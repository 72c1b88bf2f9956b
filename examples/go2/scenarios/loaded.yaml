id: loaded
task: go2-walk
faults:
  added_mass: {target: torso, mass_kg: {uniform: [2, 5]}}
