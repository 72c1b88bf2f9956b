"""Test on made-up episodes that a batch gives each of its rows what the model gives that episode alone."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Floats, Observations
from simgate.errors import SimgateError
from simgate.policies.base import BLOCK_SIZE, PolicySpec
from simgate.system.devices import Array, TorchDevice, to_host

BatchModel = Callable[[Mapping[str, Array]], Array]
"""A model with the state of a batch of episodes. It takes one tick's observations, and gives its raw output."""
StartBatch = Callable[[int], BatchModel]
"""Starts that many episodes."""
StartAlone = Callable[[], Callable[[Observations], NDArray[Any]]]
"""Starts one episode on the host, with the model as it was exported. All of its arrays have one row."""

_Episodes = dict[str, NDArray[Any]]
"""Observations by name, each as (ticks, episodes, ...)."""

_EPISODE_COUNT = 5
_VALUE_RANGES = np.array([(-0.2, 0.2), (-0.2, 0.2), (0.0, 1.0), (-2.0, 2.0), (-1.0, 1.0)])
"""The range of each episode's values. One is positive, for a model that takes a root or a logarithm."""
_WATCHED_ROWS = [1, 2, 3]
_NEIGHBOUR_ROWS = [0, 4]
_NEIGHBOUR_VALUES = (np.nan, 1e4, -1e4, 0.0)
_TICKS_WITH_MEMORY = 24
_TICKS_WITHOUT_MEMORY = 2
_TOLERANCE = 1e-3
"""How far a batch may be from an episode alone, as a share of that episode's largest output. Kernels round apart."""


class NotBatchable(SimgateError):
    """A model cannot be trusted in a batch. The message says why, as a clause about the model."""


class BatchCheck:
    """Some made-up episodes, and the model's outputs when each of them runs alone."""

    def __init__(self, spec: PolicySpec, device: TorchDevice, start_alone: StartAlone, has_memory: bool) -> None:
        self._device = device
        self._episodes = _make_episodes(spec, _TICKS_WITH_MEMORY if has_memory else _TICKS_WITHOUT_MEMORY)
        self._second_size = _EPISODE_COUNT + (1 if spec.images else BLOCK_SIZE)
        self._expected = np.stack([self._run_alone(start_alone, row) for row in range(_EPISODE_COUNT)], axis=1)
        spec.as_actions(self._expected[0], _EPISODE_COUNT)
        if not np.isfinite(self._expected[-1, _WATCHED_ROWS]).any(axis=0).all():
            raise NotBatchable("it gives no finite action on made-up observations, so a batch cannot be tested")

    def verify(self, start_batch: StartBatch) -> None:
        """Raise `NotBatchable` unless batches of two sizes agree with single episodes, and no row affects another."""
        outputs = self._run_together(start_batch, self._episodes)
        self._compare(outputs, self._expected)

        rows = np.arange(self._second_size)[::-1] % _EPISODE_COUNT
        reordered = {name: values[:, rows] for name, values in self._episodes.items()}
        self._compare(self._run_together(start_batch, reordered), self._expected[:, rows])

        for value in _NEIGHBOUR_VALUES:
            disturbed = self._run_together(start_batch, _with_neighbours(self._episodes, value))
            if not np.array_equal(disturbed[:, _WATCHED_ROWS], outputs[:, _WATCHED_ROWS], equal_nan=True):
                raise NotBatchable("in a batch, one episode's observations change the actions of another")

    @staticmethod
    def _compare(outputs: Floats, expected: Floats) -> None:
        magnitudes = np.where(np.isfinite(expected), np.abs(expected), 0.0)
        other_axes = (0, *range(2, expected.ndim))
        tolerances = _TOLERANCE * magnitudes.max(axis=other_axes, keepdims=True)
        if outputs.shape != expected.shape or not np.isclose(outputs, expected, 0, tolerances, equal_nan=True).all():
            raise NotBatchable("in a batch, its actions differ from those for each episode alone")

    def _run_alone(self, start_alone: StartAlone, row: int) -> Floats:
        act = start_alone()
        episode = {name: values[:, [row]] for name, values in self._episodes.items()}
        return np.stack([np.array(act(tick)[0], np.float64) for tick in _ticks(episode)])

    def _run_together(self, start_batch: StartBatch, episodes: _Episodes) -> Floats:
        model = start_batch(next(iter(episodes.values())).shape[1])
        outputs = []
        for tick in _ticks(episodes):
            output = model({name: self._device.from_host(values) for name, values in tick.items()})
            outputs.append(to_host(output).astype(np.float64))
        return np.stack(outputs)


def _make_episodes(spec: PolicySpec, tick_count: int) -> _Episodes:
    """Return random observations, the same at every call. A camera's colours are bytes."""
    rng = np.random.default_rng(0)
    shapes = {name: (width,) for name, width in spec.observations.items()} | dict(spec.images)
    episodes: _Episodes = {}
    for name, shape in shapes.items():
        if name in spec.images and name not in spec.prepared_images and tuple(shape[2:]) == (3,):
            episodes[name] = rng.integers(0, 256, (tick_count, _EPISODE_COUNT, *shape), np.uint8)
        else:
            draws = [rng.uniform(low, high, (tick_count, *shape)).astype(np.float32) for low, high in _VALUE_RANGES]
            episodes[name] = np.stack(draws, axis=1)
    return episodes


def _with_neighbours(episodes: _Episodes, value: float) -> _Episodes:
    """Return the episodes with this value throughout the first and the last. Bytes get the nearest that they have."""
    changed = {name: values.copy() for name, values in episodes.items()}
    for values in changed.values():
        values[:, _NEIGHBOUR_ROWS] = np.clip(np.nan_to_num(value), 0, 255) if values.dtype == np.uint8 else value
    return changed


def _ticks(episodes: _Episodes) -> list[dict[str, NDArray[Any]]]:
    return [dict(zip(episodes, arrays, strict=True)) for arrays in zip(*episodes.values(), strict=True)]
