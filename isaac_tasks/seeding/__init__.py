"""Have all that a registered task draws follow each episode's seed.

`keyed_draws` answers torch's random functions, and `calls` runs the task's code under it. `resets`, `start_up`, `scene`
and `parameters` each take over one part of the task. `habits` finds what is left that follows no seed.
"""
