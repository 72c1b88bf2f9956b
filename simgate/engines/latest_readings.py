"""Collect the readings of episodes that are stepped one at a time into the arrays of a batch."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.engines.layout import RawObservations, SignalLayout
from simgate.errors import InputError
from simgate.system.devices import Slots
from simgate.tasks.batched_env import Measurements


class LatestReadings:
    """The latest observations, measurements and metrics of each slot."""

    def __init__(
        self,
        layout: SignalLayout,
        sample: RawObservations,
        size: int,
        uses_images: bool,
        metrics: Iterable[str],
        flagged_modes: Iterable[str] = (),
    ) -> None:
        self._vector_sizes = layout.vector_sizes
        self._columns = layout.columns
        self._vectors = np.zeros((size, sum(self._vector_sizes.values())))
        """All observations but the images, side by side, so that one call copies them all."""
        views = layout.views if uses_images else {}
        self._images = {name: np.repeat(sample[name], size, axis=0) for name in views}
        self._measurements = {name: values.copy() for name, values in vars(Measurements.of(size)).items()}
        self._stored_fields: set[str] = set()
        self._metrics = {name: np.zeros(size) for name in metrics}
        self._flags = {name: np.zeros(size, bool) for name in flagged_modes}

    def store_observations(self, slot: int, raw: Mapping[str, Any]) -> None:
        """Copy one episode's observations, which have the environment's own names."""
        if self._vector_sizes:
            try:
                np.concatenate([raw[name] for name in self._vector_sizes], axis=None, out=self._vectors[slot])
            except ValueError:
                for name, size in self._vector_sizes.items():
                    if np.size(raw[name]) != size:
                        raise InputError(f"{name} had {size} values, and now has {np.size(raw[name])}") from None
                raise
        for name, images in self._images.items():
            if np.size(raw[name]) != images[slot].size:
                raise InputError(f"{name} had the shape {images.shape[1:]}, and now has {np.shape(raw[name])}")
            images[slot] = raw[name]

    def store_measurements(self, slot: int | Ints, measurements: Mapping[str, Any]) -> None:
        """Store some of the fields of `Measurements`. The others keep their values."""
        self._stored_fields.update(measurements)
        for name, value in measurements.items():
            self._measurements[name][slot] = value

    def store_metrics(self, slot: int, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            self._metrics[name][slot] = value

    def store_flags(self, slot: int, flags: Mapping[str, bool]) -> None:
        for name, flag in flags.items():
            self._flags[name][slot] = flag

    def flags(self, slots: Ints) -> dict[str, Bools]:
        return {name: flags[slots] for name, flags in self._flags.items()}

    def nan_observations(self, slots: Ints) -> dict[int, str]:
        """Return the slots that observe a NaN, each with the name of its first observation that contains one."""
        has_nan = np.isnan(self._vectors[slots]).any(axis=1)
        for images in self._images.values():
            if images.dtype.kind == "f":
                has_nan |= np.isnan(images[slots]).reshape(len(slots), -1).any(axis=1)
        names = {}
        for slot in slots[has_nan].tolist():
            for name, values in self.observations(np.array([slot])).items():
                if np.isnan(values).any():
                    names[slot] = name
                    break
        return names

    def vectors(self, slots: Ints) -> Floats:
        """Return all the observations but the images, side by side."""
        return self._vectors[slots]

    def sums(self, slots: Ints) -> Floats:
        """Return the sum of all that each slot observes."""
        with np.errstate(invalid="ignore", over="ignore"):  # A diverged slot may observe infinities.
            sums: Floats = self._vectors[slots].sum(axis=1)
            for images in self._images.values():
                sums += [images[slot].sum() for slot in slots]
        return sums

    def observations(self, slots: Slots) -> Observations:
        """Return the observations by name. For a slice of slots they are views, which the next store overwrites."""
        vectors = {name: self._vectors[slots, columns] for name, columns in self._columns.items()}
        return vectors | {name: images[slots] for name, images in self._images.items()}

    def measurements(self, slots: Ints) -> Measurements:
        return Measurements(**{name: values[slots] for name, values in self._measurements.items()})

    def stored_measurements(self, slots: Ints) -> dict[str, Any]:
        """Return only those fields of `Measurements` that have ever been stored."""
        return {name: self._measurements[name][slots] for name in self._stored_fields}

    def metrics(self, slots: Ints) -> dict[str, Floats]:
        return {name: values[slots] for name, values in self._metrics.items()}
