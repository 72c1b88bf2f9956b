"""Run a task that a team has registered with Isaac Lab, on the engine's device.

`env` is the way in. It reads `observations`, with their `images`, and measures `metrics` and `monitors`, which read
`step_meters`. `poses` and `scenery` are what a video is drawn from.
"""
