"""Find once for each device how a model can run in a batch, and start such batches."""

import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

from simgate.policies.base import BLOCK_SIZE, PolicyBatch, PolicySpec, summarise_error
from simgate.policies.batches.checks import BatchCheck, BatchModel, NotBatchable, StartBatch
from simgate.system.devices import Array, Device, TorchDevice
from simgate.system.remarks import REMARKS


class BatchStarter:
    """Starts batches of one checkpoint. `widen` gives a tested way to do that on a device, or raises."""

    def __init__(self, spec: PolicySpec, widen: Callable[[TorchDevice], StartBatch]) -> None:
        self._spec = spec
        self._widen = widen
        self._starts_by_device: dict[str, StartBatch | None] = {}

    def start(self, count: int, device: Device) -> PolicyBatch | None:
        """Start `count` episodes. Return None if the checkpoint has to run on the host."""
        if not isinstance(device, TorchDevice) or self._spec.takes_instruction:  # A device has no strings.
            return None
        if device.name not in self._starts_by_device:
            self._starts_by_device[device.name] = self._try_to_widen(device)
        start_batch = self._starts_by_device[device.name]
        return _Batch(start_batch(count), self._spec, device) if start_batch else None

    def _try_to_widen(self, device: TorchDevice) -> StartBatch | None:
        try:
            return self._widen(device)
        except Exception as error:
            REMARKS.warning(
                f"The checkpoint {Path(self._spec.folder).name} cannot run as one batch on {device.name}: "
                f"{summarise_error(error).rstrip('.')}. It runs on the CPU instead, a few episodes at a time, which "
                "is slow for thousands of environments. docs/checkpoints.md says what a batch needs."
            )
            return None


def first_that_passes(ways: Iterable[StartBatch], check: BatchCheck) -> StartBatch:
    """Return the first way to start a batch that passes the check. If none does, raise the clearest failure."""
    failures: list[Exception] = []
    for start_batch in ways:
        try:
            check.verify(start_batch)
        except Exception as error:
            failures.append(error)
        else:
            return start_batch
    raise next((failure for failure in failures if isinstance(failure, NotBatchable)), failures[-1])


def padded_count(count: int, spec: PolicySpec) -> int:
    """Return how many rows a model gets for `count` episodes.

    Kernels treat a few rows, and the last few of many, by other code that rounds differently. Whole blocks keep an
    episode's row out of those. Images are too large to pad.
    """
    return count if spec.images else math.ceil(count / BLOCK_SIZE) * BLOCK_SIZE


class _Batch:
    """Turns a model's raw output into actions, as `PolicySpec.as_actions` does on the host."""

    def __init__(self, model: BatchModel, spec: PolicySpec, device: TorchDevice) -> None:
        self._model = model
        self._action_width = spec.actions
        self._xp = device.xp
        self._choices = device.from_host(np.array(spec.choices, np.float64))

    def act(self, observations: Mapping[str, Array]) -> Array:
        output = self._model(observations)
        if len(self._choices) > 1 and output.shape[1:] == self._choices.shape:
            best_choices = self._choices[output.argmax(dim=1)]
            output = self._xp.where(output.isnan().any(dim=1), math.nan, best_choices)
        return output.reshape(-1, self._action_width)
