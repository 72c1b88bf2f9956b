"""Reduce each metric's values, tick by tick, to one number for each episode."""

from collections.abc import Mapping

import numpy as np

from simgate.arrays import Floats, Ints, Observations
from simgate.metrics.declared import TRACKING_ERROR, Metric

_STARTS = {"max": -np.inf, "min": np.inf}


def tracking_errors(metrics: Mapping[str, Metric], truth: Observations) -> dict[str, Floats]:
    """Measure the ready-made tracking errors on observations that no fault has touched."""
    return {
        name: np.linalg.norm(truth[metric.actual] - truth[metric.target], axis=1)
        for name, metric in metrics.items()
        if metric.ready_made == TRACKING_ERROR
    }


class MetricTotals:
    """The state at the reset is not the policy's doing, so it counts only in an episode that ends there."""

    def __init__(self, metrics: Mapping[str, Metric], slots: int, period_s: float) -> None:
        self._metrics = metrics
        self._period_s = period_s
        self._totals = {name: np.zeros(slots) for name in metrics}

    def update(self, slots: Ints, ticks: Ints, values: Mapping[str, Floats]) -> None:
        """`ticks` counts the actions that each slot has taken. `values` has a (slots,) array for each metric."""
        for name, metric in self._metrics.items():
            before = np.where(ticks > 1, self._totals[name][slots], _STARTS.get(metric.reduce, 0.0))
            now = values[name]
            match metric.reduce:
                case "max":
                    total = np.maximum(before, now)
                case "min":
                    total = np.minimum(before, now)
                case "last":
                    total = now
                case "rms":
                    total = before + now**2
                case _:
                    total = before + now
            self._totals[name][slots] = total

    def of_episode(self, slot: int, ticks: int) -> dict[str, float]:
        """Return the metrics of a slot's episode so far. One that is not a finite number is left out."""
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
