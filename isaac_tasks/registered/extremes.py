"""Record the extremes of the physics in a wave's plain probes, on the engine's device."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch

from simgate.arrays import Ints
from simgate.faults import variants
from simgate.faults.base import Draw

from ..solver import current_extremes, solver


class WaveExtremes(Mapping[int, tuple[float, float]]):
    """`Tick.extremes` of one wave. Look up a slot only when the wave is over, since that copies them to the host."""

    def __init__(self, env: Any, slots: Ints, draws: Sequence[Draw]) -> None:
        self._env = env
        probe_slots = [slot for slot, draw in zip(slots.tolist(), draws, strict=True) if draw.variant == variants.PLAIN]
        self._slots = probe_slots if solver(env) else []  # On another back end, nothing is measured.
        self._extremes = torch.zeros((env.num_envs, 2), device=env.device)

    def record(self, is_idle: torch.Tensor) -> None:
        """Add the state after a step, for the slots whose episodes are running."""
        if self._slots:
            latest = torch.where(is_idle[:, None], 0.0, current_extremes(self._env))
            self._extremes = torch.fmax(self._extremes, latest)

    @cached_property
    def _by_slot(self) -> dict[int, tuple[float, float]]:
        rows = self._extremes[self._slots].tolist()
        return {slot: (depth_m, speed_m_s) for slot, (depth_m, speed_m_s) in zip(self._slots, rows, strict=True)}

    def __getitem__(self, slot: int) -> tuple[float, float]:
        return self._by_slot[slot]

    def __iter__(self) -> Iterator[int]:
        return iter(self._slots)

    def __len__(self) -> int:
        return len(self._slots)
