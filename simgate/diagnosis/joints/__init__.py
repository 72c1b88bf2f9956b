"""Measure a robot's delay, and each joint's gain, offset, backlash and noise, by replaying a log in its task's model.

`unknowns` lists what is fitted. `fitter` finds their values, by the linear steps of `regression`, and `noise` measures
what is left. `measure` turns all that into `results`, in the `worker` that runs in the task's interpreter.
"""
