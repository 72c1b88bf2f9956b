"""A TorchScript file that takes the observations side by side, and then any images, and gives the actions."""

import copy
from pathlib import Path
from typing import Any

import numpy as np

from simgate.arrays import Floats, Ints, Observations
from simgate.errors import InputError, describe
from simgate.policies.base import BLOCK, PolicySpec, in_blocks, rows_are_independent
from simgate.system.hashing import derive_seed


class TorchPolicy:
    """One that keeps state or draws, as rsl_rl's recurrent export does, is copied for each episode."""

    def __init__(self, spec: PolicySpec) -> None:
        path, self._spec = Path(spec.folder) / spec.entry, spec
        try:
            import torch
        except ImportError as error:
            raise InputError(f"{path} is TorchScript, and torch is not installed where the rollouts run.") from error
        self._torch, self._copies, self._seeds = torch, dict[int, Any](), dict[int, int]()
        rng = np.random.default_rng(0)
        probe = {name: rng.normal(0, 0.1, (BLOCK, width)) for name, width in spec.observations.items()}
        probe |= {name: np.zeros((BLOCK, *shape)) for name, shape in spec.images.items()}
        try:
            self._module = torch.jit.load(str(path), map_location="cpu").eval()
            used, first = copy.deepcopy(self._module), np.zeros(1, dtype=np.intp)
            once, twice = (spec.as_actions(self._call(used, probe, first), 1) for _ in range(2))
        except Exception as error:
            width = sum(spec.observations.values())
            cause = describe(error) if len(str(error)) < 400 else str(error).strip().splitlines()[-1]
            raise InputError(f"{path} does not run as TorchScript on {width} values: {cause}") from error
        buffers = zip(used.buffers(), self._module.buffers(), strict=True)
        self.stateful = not (np.array_equal(once, twice) and all(torch.equal(*pair) for pair in buffers))
        self._block = 1 if self.stateful or spec.images else BLOCK
        try:
            if self._block > 1 and not rows_are_independent(
                lambda rows: self._batched({k: v[rows] for k, v in probe.items()}, len(rows))
            ):
                self._block = 1
        except Exception:  # It was traced for one row.
            self._block = 1

    def reset(self, slot: int, seed: int) -> None:
        if self.stateful:
            self._copies[slot], self._seeds[slot] = copy.deepcopy(self._module), seed

    def act(self, slots: Ints, seen: Observations) -> Floats:
        def alone(row: int, slot: int) -> object:
            self._seeds[slot] = derive_seed(self._seeds[slot], "policy")
            # torch.manual_seed also queues a call for each kind of GPU, which takes longer than a small policy does.
            self._torch.default_generator.manual_seed(self._seeds[slot])
            return self._call(self._copies[slot], seen, np.array([row]))[0]

        return self._spec.each_alone(slots, alone) if self.stateful else self._batched(seen, len(slots))

    def _batched(self, seen: Observations, count: int) -> Floats:
        return in_blocks(lambda rows: self._call(self._module, seen, rows), count, self._block, self._spec)

    def _call(self, module: Any, seen: Observations, rows: Ints) -> Any:
        """Images go as [batch, channels, height, width], with colours from 0 to 1."""
        flat = [seen[name][rows] for name in self._spec.observations]
        inputs = [np.concatenate(flat, axis=1)] if flat else []
        for images in (seen[name][rows] for name in self._spec.images):
            scale = 255 if images.dtype == np.uint8 else 1
            inputs.append(np.moveaxis(images.reshape(*images.shape[:3], -1), 3, 1) / scale)
        # The optimiser would change the kernels, and so the rounding, after the first few calls.
        with self._torch.no_grad(), self._torch.jit.optimized_execution(False):
            answer = module(*(self._torch.as_tensor(values, dtype=self._torch.float32) for values in inputs))
        return (answer[0] if isinstance(answer, tuple) else answer).numpy()
