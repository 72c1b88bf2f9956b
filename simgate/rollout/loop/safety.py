"""The cell's own rules, and the safety layer that stands between the commands and the robot."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.tasks.batched_env import Measurements
from simgate.tasks.spec import TaskSpec


@dataclass(frozen=True)
class CellRules:
    """params.yaml's `cell`, as a worker gets it. A limit that is None is not enforced."""

    near_m: float = 0.2
    near_miss_m: float = 0.05
    keep_out: Sequence[Sequence[Sequence[float]]] = ()
    """For each zone and each axis, its ends."""
    speed_limit_m_s: float | None = None
    force_limit_n: float | None = None
    stale_s: float | None = None
    distance_m: float | None = None

    def stored(self) -> dict[str, Any]:
        """Return it as episodes' keys and randomisation.json have it."""
        return {
            "near_m": self.near_m,
            "near_miss_m": self.near_miss_m,
            "keep_out": self.keep_out,
            "speed_limit_m_s": self.speed_limit_m_s,
            "force_limit_n": self.force_limit_n,
            "stale_s": self.stale_s,
            "distance_m": self.distance_m,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """A limit that is left out is not enforced."""
        return cls(
            near_m=stored["near_m"],
            near_miss_m=stored["near_miss_m"],
            keep_out=stored["keep_out"],
            speed_limit_m_s=stored.get("speed_limit_m_s"),
            force_limit_n=stored.get("force_limit_n"),
            stale_s=stored.get("stale_s"),
            distance_m=stored.get("distance_m"),
        )


class SafetyLayer:
    """Too high a force stops the arm for good. Stale sensing or a close person stops it for as long as that lasts.

    A stopped robot keeps its grip.
    """

    def __init__(self, spec: TaskSpec, size: int, cell: CellRules) -> None:
        self._spec, self._cell = spec, cell
        self._on = spec.actions.can_stop and any(
            limit is not None for limit in (cell.speed_limit_m_s, cell.force_limit_n, cell.stale_s, cell.distance_m)
        )
        self._tripped, self._close, self._stopped = np.zeros((3, size), dtype=bool)
        self._still = np.zeros((size, spec.actions.size))
        self.stops = np.zeros(size, dtype=np.intp)

    def reset(self, slots: Ints) -> None:
        self._tripped[slots], self._close[slots], self._stopped[slots], self.stops[slots] = False, False, False, 0
        self._still[slots] = self._spec.actions.rest

    def observe(self, slots: Ints, now: Measurements) -> None:
        if self._on:
            self._tripped[slots] |= np.maximum(now.force_n, now.person_force_n) > (self._cell.force_limit_n or math.inf)
            self._close[slots] = now.person_distance_m < (self._cell.distance_m or 0.0)

    def notice(self, slots: Ints, ticks: Ints, stamps: Mapping[str, Floats]) -> None:
        """Take in how old each observation is, and stop or go on."""
        if self._on:
            age_s = (ticks - np.min([ticks, *stamps.values()], axis=0)) * self._spec.period_s
            stopped = self._tripped[slots] | self._close[slots] | (age_s > (self._cell.stale_s or math.inf) + 1e-9)
            self.stops[slots] += stopped & ~self._stopped[slots]
            self._stopped[slots] = stopped

    def limit(self, slots: Ints, actions: Floats) -> Floats:
        if not self._on:
            return actions
        actions = np.where(self._stopped[slots, None], self._still[slots], actions)
        moves = list(self._spec.actions.moves)
        holds_all = self._spec.actions.stop == "hold"
        held = list(range(self._spec.actions.size) if holds_all else self._spec.actions.gripper)
        self._still[np.ix_(slots, held)] = actions[:, held]
        most = self._cell.speed_limit_m_s
        if most and moves:
            speeds = np.linalg.norm(actions[:, moves], axis=1, keepdims=True) * self._spec.actions.top_speed_m_s
            actions[:, moves] /= np.maximum(speeds / most, 1.0)
        return actions
