"""Reduce each metric's values, tick by tick, to one number for each episode."""

from collections.abc import Mapping

import numpy as np

from simgate.arrays import Floats, Ints, Observations
from simgate.metrics.declared import TRACKING_ERROR, Metric

_INITIAL_TOTALS = {"max": -np.inf, "min": np.inf}
"""Every other reduction starts from zero."""


def tracking_errors(metrics: Mapping[str, Metric], truth: Observations) -> dict[str, Floats]:
    """Return each ready-made tracking error, (slots,), from observations that no fault has touched."""
    return {
        name: np.linalg.norm(truth[metric.actual] - truth[metric.target], axis=1)
        for name, metric in metrics.items()
        if metric.ready_made == TRACKING_ERROR
    }


class MetricTotals:
    """The running total of each metric in each slot of a batch.

    The state at the reset is not the policy's doing, so it counts only in an episode that ends there.
    """

    def __init__(self, metrics: Mapping[str, Metric], slots: int, period_s: float) -> None:
        self._metrics = metrics
        self._period_s = period_s
        self._totals = {name: np.zeros(slots) for name in metrics}

    def update(self, slots: Ints, ticks: Ints, values: Mapping[str, Floats]) -> None:
        """Add one tick's values, a (slots,) array for each metric. `ticks` counts the actions that each slot took."""
        for name, metric in self._metrics.items():
            # A total starts anew at tick 0, and again at tick 1, which discards the value at the reset.
            initial = _INITIAL_TOTALS.get(metric.reduce, 0.0)
            before = np.where(ticks > 1, self._totals[name][slots], initial)
            latest = values[name]
            match metric.reduce:
                case "max":
                    total = np.maximum(before, latest)
                case "min":
                    total = np.minimum(before, latest)
                case "last":
                    total = latest
                case "rms":
                    total = before + latest**2
                case _:
                    total = before + latest
            self._totals[name][slots] = total

    def episode_metrics(self, slot: int, ticks: int) -> dict[str, float]:
        """Return the metrics of a slot's episode so far, leaving out any that is not a finite number."""
        values = {}
        for name, metric in self._metrics.items():
            total = float(self._totals[name][slot])
            match metric.reduce:
                case "mean":
                    values[name] = total / max(ticks, 1)
                case "rms":
                    values[name] = (total / max(ticks, 1)) ** 0.5
                case "integral":
                    values[name] = total * self._period_s
                case _:
                    values[name] = total
        return {name: value for name, value in values.items() if np.isfinite(value)}
