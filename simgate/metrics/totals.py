"""Reduce each metric's values, tick by tick, to one number for each episode."""

import math
from collections.abc import Mapping

from simgate.arrays import Floats, Ints, Observations
from simgate.metrics.declared import TRACKING_ERROR, Metric
from simgate.system.devices import HOST, Device, Slots, device_of

_INITIAL_TOTALS = {"max": -math.inf, "min": math.inf}
"""Every other reduction starts from zero."""


def tracking_errors(metrics: Mapping[str, Metric], truth: Observations) -> dict[str, Floats]:
    """Return each ready-made tracking error, (slots,), from observations that no fault has touched."""
    errors = {}
    for name, metric in metrics.items():
        if metric.ready_made == TRACKING_ERROR:
            device = device_of(truth[metric.actual])
            difference = device.floats(truth[metric.actual]) - truth[metric.target]
            errors[name] = device.xp.linalg.norm(difference, axis=1)
    return errors


class MetricTotals:
    """The running total of each metric in each slot of a batch.

    The state at the reset is not the policy's doing, so it counts only in an episode that ends there.
    """

    def __init__(self, metrics: Mapping[str, Metric], slots: int, period_s: float, device: Device = HOST) -> None:
        self._device = device
        self._metrics = metrics
        self._period_s = period_s
        self._totals = {name: device.zeros(slots) for name in metrics}

    def update(self, slots: Slots, ticks: Ints, values: Mapping[str, Floats]) -> None:
        """Add one tick's values, a (slots,) array for each metric. `ticks` counts the actions that each slot took."""
        xp = self._device.xp
        for name, metric in self._metrics.items():
            # A total starts anew at tick 0, and again at tick 1, which discards the value at the reset.
            initial = _INITIAL_TOTALS.get(metric.reduce, 0.0)
            before = xp.where(ticks > 1, self._totals[name][slots], initial)
            latest = values[name]
            match metric.reduce:
                case "max":
                    total = xp.maximum(before, latest)
                case "min":
                    total = xp.minimum(before, latest)
                case "last":
                    total = latest
                case "rms":
                    total = before + latest**2
                case _:
                    total = before + latest
            self._totals[name][slots] = total

    def totals(self, slots: Ints) -> dict[str, Floats]:
        """Return a copy of each metric's total in these slots."""
        return {name: self._device.take(totals, slots) for name, totals in self._totals.items()}

    def episode_metrics(self, totals: Mapping[str, float], ticks: int) -> dict[str, float]:
        """Return an episode's metrics from its totals, leaving out any that is not a finite number."""
        values = {}
        for name, metric in self._metrics.items():
            total = totals[name]
            match metric.reduce:
                case "mean":
                    values[name] = total / max(ticks, 1)
                case "rms":
                    values[name] = (total / max(ticks, 1)) ** 0.5
                case "integral":
                    values[name] = total * self._period_s
                case _:
                    values[name] = total
        return {name: value for name, value in values.items() if math.isfinite(value)}
