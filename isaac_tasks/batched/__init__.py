"""A batched task on Isaac Lab. simgate builds its scene, and its own code runs in NumPy on the host.

`config` turns the task into a configuration, with `assets`, `camera`, `terms` and `draws`. `env` runs that for the
gate, and `training_episodes` for a learner. Both read the scene through `state`.
"""
