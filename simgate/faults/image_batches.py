"""The base of the image faults that are written once, for a batch of frames in NumPy or in torch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from simgate.faults.images import ImageFault, Shot, pixel_grid, sample_each
from simgate.system.devices import HOST, Array, Device, device_of
from simgate.system.keyed_random import keyed_fractions, mix


@dataclass
class Shots:
    """One frame of each of several episodes. The fields are those of a `Shot`, with a first axis for the episodes."""

    rgb: Array
    focal_px: float
    size_px: int
    depth: Array | None = None
    labels: Array | None = None

    def grid(self) -> tuple[Array, Array]:
        """Return what `Shot.grid` does, on the frames' device. It is the same for all of them."""
        return pixel_grid(self.rgb.shape[1], device_of(self.rgb))

    def remap(self, across: Array, down: Array) -> None:
        """Do what `Shot.remap` does, with positions of shape (episodes, height, width)."""
        self.rgb = sample_each(self.rgb, across, down)
        if self.depth is not None:
            self.depth = sample_each(self.depth, across, down, blend=False)
        if self.labels is not None:
            self.labels = sample_each(self.labels, across, down, blend=False)


class FaultyEpisodes:
    """What one fault keeps for episodes that started together."""

    def __init__(self, faults: Sequence["BatchedImageFault"], device: Device) -> None:
        """Take each episode's instance of the fault."""
        self.device = device
        rows = [fault.constants() for fault in faults]
        columns = {name: np.array([row[name] for row in rows], np.float64) for name in rows[0]}
        self.doubles = {name: device.from_host(values[:, None, None]) for name, values in columns.items()}
        """Each of the fault's `constants`, as (episodes, 1, 1)."""
        self.singles = {name: device.cast(values, np.float32) for name, values in self.doubles.items()}
        """The same in single precision."""
        self.frames: tuple[Array, ...] = ()
        """The latest colour images, the newest first, if the fault looks at the past."""
        self.in_force = device.full(len(faults), True, bool)
        """(episodes,): where the fault's answer is used at this tick. The others' random streams must not move."""
        self.past_frame_count = max(fault.past_frame_count for fault in faults)
        self._streams = [fault.rng for fault in faults]
        self._noise_counts = device.zeros(len(faults), np.intp)

    def watch(self, rgb: Array) -> None:
        """Keep this tick's colours, and forget those that the fault can no longer show."""
        self.frames = (rgb, *self.frames[: self.past_frame_count])

    def standard_normal(self, shape: Sequence[int]) -> Array:
        """Return new white noise for each episode, as (episodes, *shape), in single precision.

        A device cannot run NumPy's generator. There, each value is a hash of a key that the episode's stream gave.
        """
        if self.device is HOST:
            noise = np.zeros((len(self._streams), *shape), np.float32)
            for row in np.flatnonzero(self.in_force):
                self._streams[row].standard_normal(dtype=np.float32, out=noise[row])
            return noise
        self._noise_counts += self.in_force
        fractions = keyed_fractions(mix(self._noise_keys + self._noise_counts), math.prod(shape), np.float32)
        return math.sqrt(2) * self.device.xp.erfinv(2 * fractions - 1).reshape(-1, *shape)

    @cached_property
    def _noise_keys(self) -> Array:
        return self.device.from_host(np.array([stream.integers(2**62) for stream in self._streams]))


class BatchedImageFault(ImageFault, ABC):
    """A built-in fault on a colour image. One episode alone is a batch of one, in NumPy."""

    shows_the_past: ClassVar[bool] = False
    """Whether it needs `FaultyEpisodes.frames`."""

    @property
    def past_frame_count(self) -> int:
        """How many frames before the newest one it can show."""
        return 0

    @abstractmethod
    def constants(self) -> dict[str, float]:
        """Return the numbers that stay the same through this episode, by the names under which `change` reads them."""

    @staticmethod
    @abstractmethod
    def change(shots: Shots, episodes: FaultyEpisodes) -> None:
        """Change a frame of each episode. Assign new arrays to the fields, and do not write into the old ones."""

    @cached_property
    def _alone(self) -> FaultyEpisodes:
        return FaultyEpisodes([self], HOST)

    def watch(self, shot: Shot) -> None:
        if self.shows_the_past:
            self._alone.watch(shot.rgb[None])

    def apply(self, shot: Shot) -> None:
        labels = None if shot.labels is None else shot.labels[None]
        shots = Shots(shot.rgb[None], shot.focal_px, shot.size_px, shot.depth[None], labels)
        self.change(shots, self._alone)
        shot.rgb = shots.rgb[0]
        if shots.depth is not None:
            shot.depth = shots.depth[0]
        if shots.labels is not None:
            shot.labels = shots.labels[0]
