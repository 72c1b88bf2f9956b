"""Run a TorchScript module as a policy. It takes the observations concatenated, and then each image."""

import copy
import io
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from simgate.arrays import INSTRUCTION, Floats, Ints, Observations
from simgate.errors import InputError
from simgate.policies.base import (
    BLOCK_SIZE,
    PolicyBatch,
    PolicyError,
    PolicySpec,
    act_in_blocks,
    rows_are_independent,
    summarise_error,
)
from simgate.policies.batches.checks import StartBatch
from simgate.policies.batches.starter import BatchStarter
from simgate.policies.batches.torch_state import WeightSharer, find_state, list_attribute_tensors
from simgate.policies.torch_inputs import TorchArguments, call_module
from simgate.system.devices import Device, TorchDevice
from simgate.system.hashing import derive_seed


class TorchPolicy:
    """A TorchScript module.

    Loading calls it twice on the same input, to find out whether it keeps state, as rsl_rl's recurrent export does, or
    draws random numbers. On the host, each episode has a copy of such a module, and all the copies share its weights.
    """

    def __init__(self, spec: PolicySpec) -> None:
        self._spec = spec
        path = Path(spec.folder) / spec.entry
        try:
            import torch
        except ImportError as error:
            raise InputError(f"{path} is TorchScript, and torch is not installed where the rollouts run.") from error
        self._torch = torch
        self._module: Any = None
        self._modules_by_slot: dict[int, Any] = {}
        self._seeds_by_slot: dict[int, int] = {}

        test_observations = _test_observations(spec)
        first_row = np.zeros(1, dtype=np.intp)
        try:
            self._archive = path.read_bytes()
            self._module = torch.jit.load(io.BytesIO(self._archive), map_location="cpu").eval()
            self._arguments = TorchArguments(spec, self._module)
            test_module = copy.deepcopy(self._module)
            first_action = spec.as_actions(self._call(test_module, test_observations, first_row), 1)
            second_action = spec.as_actions(self._call(test_module, test_observations, first_row), 1)
        except Exception as error:
            inputs = [f"{sum(spec.observations.values())} values", *(f"the image {name}" for name in spec.images)]
            cause = summarise_error(error)
            width = self._width_that_runs()
            if width:
                cause = f"it takes {width} values. Check the manifest's `observations`."
            raise InputError(f"{path} does not run as TorchScript on {' and '.join(inputs)}: {cause}") from error

        repeats = np.array_equal(first_action, second_action)
        state_paths = find_state(self._module, lambda module: self._call(module, test_observations, first_row))
        self.stateful = bool(state_paths) or not (repeats and self._buffers_are_unchanged(test_module))
        self._copies = WeightSharer(self._module, state_paths) if self.stateful else None
        self._block_size = 1 if self.stateful or spec.images else BLOCK_SIZE
        if self._block_size > 1 and not self._blocks_work(test_observations):
            self._block_size = 1
        self._batches = BatchStarter(spec, self._widen)

    def _width_that_runs(self) -> int | None:
        """Return the only width of vector on which the module runs, if it is not the manifest's and one is found.

        TorchScript does not declare it, so each size of the module's own tensors is tried.
        """
        if self._module is None:
            return None
        sizes = {size for tensor in list_attribute_tensors(self._module) for size in tensor.shape}
        widths = []
        for width in sorted(sizes):
            spec = replace(self._spec, observations={"vector": width})
            with suppress(Exception):
                arguments = TorchArguments(spec, self._module).on_host(_test_observations(spec), np.zeros(1, np.intp))
                call_module(copy.deepcopy(self._module), arguments)
                widths.append(width)
        is_another_width = len(widths) == 1 and widths[0] != sum(self._spec.observations.values())
        return widths[0] if is_another_width else None

    def _buffers_are_unchanged(self, test_module: Any) -> bool:
        pairs = zip(test_module.buffers(), self._module.buffers(), strict=True)
        return all(self._torch.equal(after, before) for after, before in pairs)

    def _blocks_work(self, test_observations: Observations) -> bool:
        """Test that the module takes a block of rows, and that the rows do not affect each other."""

        def act_for_rows(rows: Ints) -> Floats:
            observations = {name: values[rows] for name, values in test_observations.items()}
            return self._act_in_blocks(observations, len(rows))

        try:
            return rows_are_independent(act_for_rows)
        except Exception:  # It was traced for one row.
            return False

    def start_batch(self, count: int, device: Device) -> PolicyBatch | None:
        """Start `count` episodes that run in one call on the device, or return None if the module cannot do that."""
        return self._batches.start(count, device)

    def _widen(self, device: TorchDevice) -> StartBatch:
        from simgate.policies.batches.torch_batch import widen_torchscript

        return widen_torchscript(self._spec, self._archive, _test_observations(self._spec), device)

    def reset(self, slot: int, seed: int) -> None:
        """Give the slot a fresh copy of a stateful module."""
        if self._copies:
            self._modules_by_slot[slot] = self._copies.fresh_copy()
            self._seeds_by_slot[slot] = seed

    def act(self, slots: Ints, observations: Observations) -> Floats:
        """Run the module in blocks or, if it is stateful, run each slot's copy with a seed from its episode."""
        if not self._copies:
            return self._act_in_blocks(observations, len(slots))

        def act_for_slot(row: int, slot: int) -> object:
            seed = derive_seed(self._seeds_by_slot[slot], "policy")
            self._seeds_by_slot[slot] = seed
            # torch.manual_seed also queues a call for each kind of GPU, which takes longer than a small policy does.
            self._torch.default_generator.manual_seed(seed)
            return self._call(self._modules_by_slot[slot], observations, np.array([row]))[0]

        try:
            return self._spec.each_alone(slots, act_for_slot)
        finally:
            if not self._copies.weights_are_unchanged():
                raise PolicyError(
                    "it wrote to one of its parameters, which all episodes share. Keep that value in a buffer"
                )

    def _act_in_blocks(self, observations: Observations, row_count: int) -> Floats:
        def act_for_rows(rows: Ints) -> object:
            return self._call(self._module, observations, rows)

        return act_in_blocks(act_for_rows, row_count, self._block_size, self._spec)

    def _call(self, module: Any, observations: Observations, rows: Ints) -> Any:
        return call_module(module, self._arguments.on_host(observations, rows)).numpy()


def _test_observations(spec: PolicySpec) -> Observations:
    """Return `BLOCK_SIZE` rows of small random observations and black images, the same at every call."""
    rng = np.random.default_rng(0)
    vectors = {name: rng.normal(0, 0.1, (BLOCK_SIZE, width)) for name, width in spec.observations.items()}
    images = {name: np.zeros((BLOCK_SIZE, *shape)) for name, shape in spec.images.items()}
    texts = {INSTRUCTION: np.array([f"Do task {row}." for row in range(BLOCK_SIZE)], dtype=object)}
    return vectors | images | texts if spec.takes_instruction else vectors | images
