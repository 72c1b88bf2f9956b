task: aisle-crossing
kind: python
entry: cross.py:Cross
observations: [ranges, position, heading, goal]
units: {ranges: m, position: m, heading: rad, goal: m}
action: {mode: velocity, scale: [1.0, 1.5]}
control_hz: 10
description: Scripted. It stops at the mouth of the aisle, looks both ways, and crosses behind whoever comes.
