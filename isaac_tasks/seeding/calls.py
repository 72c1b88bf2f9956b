"""Call a task's code for many environments at once, so that what it draws follows each episode's seed."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from simgate.arrays import Ints
from simgate.engines.global_generators import seed_globals
from simgate.system.hashing import derive_seed
from simgate.system.keyed_random import mix

from .keyed_draws import KeyedDraws

EnvIds = Any
"""Isaac Lab's `env_ids`: a tensor of indices, or a slice."""


class SeededCalls:
    """Runs the parts of a task that draw, such as a reset event. Each part is a *purpose*, with streams of its own.

    A purpose normally runs once for all its environments, under `KeyedDraws`. Some draws escape that: those of NumPy or
    TorchScript, and those with no row for each environment. They show as a change in the global streams. From then on
    that purpose runs for one environment at a time, with the global streams seeded for its episode.
    """

    def __init__(self, env: Any) -> None:
        self._device = env.device
        self._all_ids = torch.arange(env.num_envs, dtype=torch.int32, device=env.device)
        self.set_seeds(np.arange(env.num_envs))
        self.escaping: set[str] = set()
        """The purposes that have been seen to draw from the global streams."""
        self.may_split = False
        """Whether the task's code can be called for one environment without disturbing the others."""
        self.is_bypassed = False
        self._active: KeyedDraws | None = None

    def set_seeds(self, seeds: Ints) -> None:
        """Set the seed of every slot."""
        self._seeds = seeds
        self._keys = mix(torch.tensor(seeds, dtype=torch.int64, device=self._device))

    def run(self, purpose: str, function: Callable[[EnvIds], object], env_ids: EnvIds, tick: int = 0) -> None:
        """Call `function` for these environments.

        If that adds to `escaping`, some of its draws have followed no seed, and the caller should start again.
        """
        if self.is_bypassed:
            function(env_ids)
            return
        keys = self._keys ^ derive_seed(purpose, tick)
        streams_before = GlobalStreams(self._device)
        if purpose in self.escaping and self.may_split:
            ids = self.as_ids(env_ids)
            for row, slot in enumerate(ids.tolist()):
                seed_global_streams(int(self._seeds[slot]), purpose, tick)
                self._run_keyed(function, ids[row : row + 1], keys)
        else:
            self._run_keyed(function, env_ids, keys)
            if not streams_before.have_moved():
                return
            self.escaping.add(purpose)
        if self.may_split:
            streams_before.restore()  # Otherwise a purpose around this one would seem to have escaped too.

    def _run_keyed(self, function: Callable[[EnvIds], object], env_ids: EnvIds, keys: torch.Tensor) -> None:
        outer = self._active
        self._active = KeyedDraws(keys, env_ids)
        if outer:
            outer.is_paused = True
        try:
            with self._active:
                function(env_ids)
        finally:
            self._active = outer
            if outer:
                outer.is_paused = False

    def as_ids(self, env_ids: EnvIds) -> torch.Tensor:
        """Return `env_ids` as a tensor of indices."""
        return env_ids if isinstance(env_ids, torch.Tensor) else self._all_ids[env_ids]

    @contextmanager
    def bypassed(self) -> Iterator[None]:
        """Let the task draw as it likes within the block, for slots in which no episode runs."""
        streams_before = GlobalStreams(self._device)
        self.is_bypassed = True
        try:
            yield
        finally:
            self.is_bypassed = False
            streams_before.restore()


class GlobalStreams:
    """The state, at one moment, of the generators that a whole process shares: Python's, NumPy's and torch's."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._python = random.getstate()
        self._numpy: Any = np.random.get_state()
        self._generators = [torch.default_generator]
        if "cuda" in str(device):
            self._generators.append(torch.cuda.default_generators[torch.device(device).index or 0])
        self._torch = [generator.get_state() for generator in self._generators]

    def have_moved(self) -> bool:
        """Return whether anything has drawn from them since."""
        now = GlobalStreams(self._device)
        return not (
            now._python == self._python
            and all(map(np.array_equal, now._numpy, self._numpy))
            and all(map(torch.equal, now._torch, self._torch))
        )

    def restore(self) -> None:
        """Put them back as they were."""
        random.setstate(self._python)
        np.random.set_state(self._numpy)
        for generator, state in zip(self._generators, self._torch, strict=True):
            generator.set_state(state)


def seed_global_streams(*parts: int | str) -> None:
    """Seed the generators that Isaac Lab and a task's code draw from."""
    seed = derive_seed(*parts) % 2**31
    seed_globals(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
