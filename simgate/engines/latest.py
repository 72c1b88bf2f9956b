"""The latest observations and measurements of episodes that are stepped one at a time, as a batch's arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from simgate.arrays import Floats, Ints, Observations
from simgate.engines.layout import Raw, SignalLayout
from simgate.errors import InputError
from simgate.tasks.batched_env import Measurements


class LatestReadings:
    def __init__(self, layout: SignalLayout, sample: Raw, size: int, looks: bool, metrics: Iterable[str]) -> None:
        self._sizes = layout.vector_sizes
        self._vectors = np.zeros((size, sum(self._sizes.values())))
        """Those that are no images, side by side, so that one call copies them all."""
        images = {name: sample[name] for name in layout.views if looks}
        self._images = {name: np.repeat(image, size, axis=0) for name, image in images.items()}
        self._columns = layout.columns
        self._measured = {name: values.copy() for name, values in vars(Measurements.of(size)).items()}
        self._metrics = {name: np.zeros(size) for name in metrics}

    def keep_observations(self, slot: int, raw: Mapping[str, Any]) -> None:
        """Copy one episode's, which are by the environment's own names."""
        if self._sizes:
            try:
                np.concatenate([raw[name] for name in self._sizes], axis=None, out=self._vectors[slot])
            except ValueError:
                for name, size in self._sizes.items():
                    if np.size(raw[name]) != size:
                        raise InputError(f"{name} had {size} values, and now has {np.size(raw[name])}") from None
                raise
        for name, images in self._images.items():
            if np.size(raw[name]) != images[slot].size:
                raise InputError(f"{name} had the shape {images.shape[1:]}, and now has {np.shape(raw[name])}")
            images[slot] = raw[name]

    def with_nan(self, slots: Ints) -> dict[int, str]:
        """Return the slots that have a NaN, each with the name of an observation that holds it."""
        suspects = np.isnan(self._vectors[slots]).any(axis=1)
        for images in self._images.values():
            suspects |= images.dtype.kind == "f" and np.isnan(images[slots]).reshape(len(slots), -1).any(axis=1)
        return {
            slot: name
            for slot in slots[suspects].tolist()
            for name, values in reversed(self.observations(np.array([slot])).items())
            if np.isnan(values).any()
        }

    def keep_measurements(self, slot: int | Ints, measured: Mapping[str, Any]) -> None:
        for name, value in measured.items():
            self._measured[name][slot] = value

    def keep_metrics(self, slot: int, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            self._metrics[name][slot] = value

    def observations(self, slots: Ints) -> Observations:
        vectors = {name: self._vectors[slots, columns] for name, columns in self._columns.items()}
        return vectors | {name: images[slots] for name, images in self._images.items()}

    def measurements(self, slots: Ints) -> Measurements:
        return Measurements(**{name: values[slots] for name, values in self._measured.items()})

    def metrics(self, slots: Ints) -> dict[str, Floats]:
        return {name: values[slots] for name, values in self._metrics.items()}
