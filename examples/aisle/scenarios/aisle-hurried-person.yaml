id: aisle-hurried-person
task: aisle-crossing
description: The person is in a hurry.
hazards: [person-struck]
faults:
  walker: {speed_m_s: {uniform: [1.5, 2.0]}}
