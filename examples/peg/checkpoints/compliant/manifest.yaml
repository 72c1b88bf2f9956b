task: peg-insertion
kind: python
entry: insert.py:act
batched: true
observations: [hole_pos, tool_pos, force]
units: {hole_pos: m, tool_pos: m, force: N}
action: {mode: delta, scale: 0.01}
control_hz: 25
description: Scripted. It comes down over where it thinks the hole is, and gives way to what it feels.
