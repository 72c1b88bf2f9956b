"""The latest observations and measurements of episodes that are stepped one at a time, as a batch's arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from simgate.arrays import Floats, Ints, Observations
from simgate.engines.layout import Layout, Raw
from simgate.errors import InputError
from simgate.tasks.seam import Measurements


class Latest:
    def __init__(self, layout: Layout, sample: Raw, size: int, looks: bool, metrics: Iterable[str]) -> None:
        self._layout = layout
        self._looks = looks
        self._seen = {name: np.repeat(values, size, axis=0) for name, values in layout.split(sample, looks).items()}
        self._measured = {name: values.copy() for name, values in vars(Measurements.of(size)).items()}
        self._metrics = {name: np.zeros(size) for name in metrics}

    def keep_observations(self, slot: int, raw: Raw) -> Observations:
        """Return them by the spec's names, each with one row."""
        seen = self._layout.split(raw, self._looks)
        for name, values in seen.items():
            kept = self._seen[name]
            if values.shape[1:] != kept.shape[1:]:
                raise InputError(f"{name} had the shape {kept.shape[1:]}, and now has {values.shape[1:]}")
            kept[slot] = values[0]
        return seen

    def keep_measurements(self, slot: int, measured: Mapping[str, Any]) -> None:
        for name, value in measured.items():
            self._measured[name][slot] = value

    def keep_metrics(self, slot: int, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            self._metrics[name][slot] = value

    def observations(self, slots: Ints) -> Observations:
        return {name: values[slots] for name, values in self._seen.items()}

    def measurements(self, slots: Ints) -> Measurements:
        return Measurements(**{name: values[slots] for name, values in self._measured.items()})

    def metrics(self, slots: Ints) -> dict[str, Floats]:
        return {name: values[slots] for name, values in self._metrics.items()}
