"""Measure how each joint of a robot follows its commands.

`fitting` fits a robot's motion, with the help of `alignment` and `servo`. The motion comes straight from `logs`, or is
the `latest` that ingest stored. `loads` finds the joints that no lone servo explains, and `replayed` puts in what a
replay in the task's model measured (`search/joint_fit.py`). `records` defines a fit, and `pins` manages the fits that
a team has accepted.
"""
