id: unbalanced
description: The T's mass is off centre, and it slides on a little after a push.
task: pusht
parameters:
  mass_offset: {uniform: [-15, 15]}
  sliding: {uniform: [0.001, 0.02]}
