"""Measure how each joint of a robot follows its commands.

`fitting` fits a robot's motion, with the help of `alignment` and `servo`. The motion comes straight from `logs`, or is
the `latest` that ingest stored. `records` defines a fit, and `pins` manages the fits that a team has accepted.
"""
