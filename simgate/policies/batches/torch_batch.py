"""Run one copy of a TorchScript module for a whole batch. There are two ways to do that.

- Widen it: give it all the rows at once, and give each tensor of its state a row for each episode. This is as fast as
  a module that was written for batches, and serves rsl_rl's recurrent exports.
- Map it with `torch.vmap`, so that its code sees one episode. This serves code that has its batch size built in, as in
  `history.reshape(1, -1)`, but not torch's recurrent layers.
"""

import copy
import io
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from simgate.arrays import Observations
from simgate.policies.base import PolicySpec
from simgate.policies.batches import torch_state
from simgate.policies.batches.checks import BatchCheck, NotBatchable, StartBatch
from simgate.policies.batches.starter import first_that_passes, padded_count
from simgate.policies.batches.torch_state import AttributePath, list_tensors, map_tensors, replace_tensors
from simgate.policies.precision import full_precision
from simgate.policies.torch_inputs import TorchArguments, call_module
from simgate.system.devices import Array, TorchDevice

_FIRST_ROW = np.zeros(1, dtype=np.intp)
_TRIAL_TICKS = 12
_MOST_AXIS_GUESSES = 16


@dataclass(frozen=True)
class _DeviceModule:
    """A module on a device that has never been called, and what is known of it."""

    spec: PolicySpec
    module: Any
    arguments: TorchArguments
    state_paths: list[AttributePath]
    device: TorchDevice

    def fresh_copy(self) -> Any:
        return copy.deepcopy(self.module) if self.state_paths else self.module

    def state_tensors(self) -> list[Array]:
        return list_tensors(torch_state.read_state(self.module, self.state_paths))


def widen_torchscript(
    spec: PolicySpec, archive: bytes, trial_observations: Observations, device: TorchDevice
) -> StartBatch:
    """Return a tested way to start batches of the module whose file is `archive`."""
    host_module = _load(archive, "cpu")
    arguments = TorchArguments(spec, host_module)

    def run_ticks(module: Any) -> None:
        for _ in range(_TRIAL_TICKS):
            call_module(module, arguments.on_host(trial_observations, _FIRST_ROW))

    def start_alone() -> Callable[[Observations], NDArray[Any]]:
        module = copy.deepcopy(host_module)
        return lambda observations: call_module(module, arguments.on_host(observations, _FIRST_ROW)).numpy()

    with torch.random.fork_rng(devices=[]):
        generator_state = torch.get_rng_state()
        state_paths = torch_state.find_state(host_module, run_ticks)
        check = BatchCheck(spec, device, start_alone, has_memory=bool(state_paths))
        if not torch.equal(torch.get_rng_state(), generator_state):
            raise NotBatchable("it draws random numbers, which must come from each episode's own seed")

    source = _DeviceModule(spec, _load(archive, device.name), arguments, state_paths, device)
    if not torch_state.branches_on_values(host_module, state_paths):
        return first_that_passes([*_widened(source), *_mapped(source)], check)
    try:
        return first_that_passes(_mapped(source), check)  # vmap raises at a branch that differs between episodes.
    except RuntimeError as error:
        raise NotBatchable("it branches on the values of its input or its state") from error


def _load(archive: bytes, device_name: str) -> Any:
    """Load a module onto a device. Unlike `Module.to`, this also moves the tensors that are plain attributes."""
    return torch.jit.load(io.BytesIO(archive), map_location=device_name).eval()


def _widened(source: _DeviceModule) -> Iterator[StartBatch]:
    """Yield a way to start a batch for each guess at the batch axes of the module's state."""
    guesses = product(*map(_possible_batch_axes, source.state_tensors()))
    for batch_axes in islice(guesses, _MOST_AXIS_GUESSES):
        yield partial(_WidenedBatch, source, batch_axes)


def _mapped(source: _DeviceModule) -> Iterator[StartBatch]:
    """Yield the ways to start a batch under vmap.

    A tensor of one value may be a count of ticks, on which the code can branch only if all episodes share it.
    """
    is_single_value = [tensor.numel() == 1 for tensor in source.state_tensors()]
    yield partial(_MappedBatch, source, [False] * len(is_single_value))
    if any(is_single_value):
        yield partial(_MappedBatch, source, is_single_value)


def _possible_batch_axes(tensor: Array) -> list[int | None]:
    """List the axes of size 1. A tensor that has none may be the same for all episodes, and stays as it is.

    A recurrent layer's state is [layers, batch, width], so the last but one comes first.
    """
    axes = [axis for axis, size in enumerate(tensor.shape) if size == 1]
    axes.sort(key=lambda axis: axis != tensor.ndim - 2)
    return [*axes] or [None]


class _WidenedBatch:
    """A module whose state has a row for each episode. `batch_axes` says where, for each tensor of the state."""

    def __init__(self, source: _DeviceModule, batch_axes: tuple[int | None, ...], count: int) -> None:
        self._source = source
        self._count = count
        self._row_count = padded_count(count, source.spec)
        self._module = source.fresh_copy()
        state = torch_state.read_state(self._module, source.state_paths)
        widened = [
            tensor if axis is None else tensor.detach().repeat_interleave(self._row_count, dim=axis)
            for tensor, axis in zip(list_tensors(state), batch_axes, strict=True)
        ]
        torch_state.write_state(self._module, replace_tensors(state, widened))

    def __call__(self, observations: Mapping[str, Array]) -> Array:
        source = self._source
        arguments = source.arguments.on_device(observations, self._row_count, source.device)
        with full_precision(source.device.name):
            return call_module(self._module, arguments)[: self._count]


class _MappedBatch:
    """A module under `torch.vmap`. Each tensor of its state is kept here with the episodes as a new first axis.

    Those that are marked in `is_shared` have no such axis, and stay in the module.
    """

    def __init__(self, source: _DeviceModule, is_shared: list[bool], count: int) -> None:
        self._source = source
        self._count = count
        self._row_count = padded_count(count, source.spec)
        self._module = source.fresh_copy()
        self._state = torch_state.read_state(self._module, source.state_paths)
        self._shared_positions = {position for position, shared in enumerate(is_shared) if shared}
        self._episode_tensors = {
            position: tensor.detach().expand(self._row_count, *tensor.shape).clone()
            for position, tensor in enumerate(list_tensors(self._state))
            if position not in self._shared_positions
        }
        self._act_for_all = torch.vmap(self._act_for_one, randomness="error")

    def __call__(self, observations: Mapping[str, Array]) -> Array:
        source = self._source
        arguments = source.arguments.on_device(observations, self._row_count, source.device)
        batches_of_one = map_tensors(arguments, lambda tensor: tensor.unsqueeze(1))
        with full_precision(source.device.name):
            actions, episode_tensors = self._act_for_all(batches_of_one, self._episode_tensors)
        # vmap returns a value that is the same for all episodes as one row, expanded, which cannot be written to.
        self._episode_tensors = {position: tensor.contiguous() for position, tensor in episode_tensors.items()}
        return actions[: self._count, 0]

    def _act_for_one(self, arguments: list[Any], episode_tensors: dict[int, Array]) -> tuple[Array, dict[int, Array]]:
        """Put an episode's tensors into the module, call it, and return its action and its new tensors."""
        tensors = [episode_tensors.get(position, tensor) for position, tensor in enumerate(list_tensors(self._state))]
        torch_state.write_state(self._module, replace_tensors(self._state, tensors))
        actions = call_module(self._module, arguments)
        self._state = torch_state.read_state(self._module, self._source.state_paths)
        new_tensors = enumerate(list_tensors(self._state))
        return actions, {position: tensor for position, tensor in new_tensors if position not in self._shared_positions}
