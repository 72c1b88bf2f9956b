"""Measure the noise of each joint's encoder, from what a fitted replay cannot predict."""

from dataclasses import replace

import numpy as np

from simgate.arrays import Bools, Floats
from simgate.diagnosis.baseline import Baseline

_QUANTILE = 0.6
"""Sizes are compared at this quantile, which the landings of a foot do not reach."""
_NORMAL_AT_THE_QUANTILE = 0.8416
_SECOND_DIFFERENCE_GAIN = 6.0


def encoder_noises(replay: Baseline, encoders: dict[str, int], follows_model: Bools) -> dict[str, float]:
    """Return the standard deviation of each encoder's noise, in its channel's unit. `encoders` has their channels.

    The replay is steered by the noisy readings, which magnifies the noise in its errors. So a known noise is added, to
    see by how much. What the error of the joint's speed explains is left out, since that is an error of the model.
    """
    readings = replay.hypothesis.readings
    channels = list(encoders.values())
    added = np.zeros_like(readings.values)
    added[:, channels] = readings.noise[channels] * np.random.default_rng(0).standard_normal(
        (len(added), len(channels))
    )
    noisier = replace(replay.hypothesis, readings=replace(readings, values=readings.values + added))
    errors = np.nan_to_num(replay.track.errors)
    added_errors = np.nan_to_num(replay.replayer.run(noisier).errors) - errors

    def bends(values: Floats) -> Floats:
        return np.diff(values, 2, axis=0)[follows_model[3:]]

    def size(values: Floats) -> float:
        return max(float(np.quantile(np.abs(values), _QUANTILE)), 1e-12)

    noises = {}
    for joint, channel in encoders.items():
        members = replay.replayer.channels.parts()[joint]
        speeds = members[replay.replayer.channels.measures_speed[members]]
        own, extra = (
            bends(np.column_stack([values[1:, channel], values[1:, speeds], values[:-1, speeds]]))
            for values in (errors, added_errors)
        )
        slopes, *_ = np.linalg.lstsq(own[:, 1:], own[:, 0], rcond=None)
        without_speed = np.append(1.0, -slopes)
        added_std = size(bends(added[1:, channel])) / _NORMAL_AT_THE_QUANTILE / np.sqrt(_SECOND_DIFFERENCE_GAIN)
        noises[joint] = float(added_std * size(own @ without_speed) / size(extra @ without_speed))
    return noises
