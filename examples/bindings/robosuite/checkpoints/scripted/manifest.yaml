description: A few lines that lift the cube.
task: robosuite-lift
kind: python
entry: lift_script.py:Lift
observations: [robot0_eef_pos, object]
control_hz: 20
