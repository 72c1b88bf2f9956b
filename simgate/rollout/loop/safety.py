"""The cell's own rules, and the safety layer that stands between the commands and the robot."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.system.devices import HOST, Device, Slots
from simgate.tasks.batched_env import Measurements
from simgate.tasks.spec import TaskSpec

_ROUNDING_S = 1e-9
"""Keeps an age that equals the limit from exceeding it through rounding."""


@dataclass(frozen=True)
class CellRules:
    """The `cell` section of params.yaml, as a worker gets it. A limit that is None is not enforced."""

    near_m: float = 0.2
    near_miss_m: float = 0.05
    keep_out: Sequence[Sequence[Sequence[float]]] = ()
    """(zones, 3, 2): the lower and the upper end of each zone along each axis, in m."""
    speed_limit_m_s: float | None = None
    force_limit_n: float | None = None
    stale_s: float | None = None
    distance_m: float | None = None

    def stored(self) -> dict[str, Any]:
        """Return the rules in the form that episodes' keys hash and randomisation.json stores."""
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
        """Read what `stored` returned. A limit that is left out is not enforced."""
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
    """Stops or slows the robot, as the cell's safety controller would.

    Too high a force stops the arm for the rest of the episode. Stale sensing or a close person stops it for as long as
    that lasts. A stopped robot keeps its grip.
    """

    def __init__(self, spec: TaskSpec, size: int, cell: CellRules, device: Device = HOST) -> None:
        actions = spec.actions
        self._spec = spec
        self._cell = cell
        self._device = device
        limits = (cell.speed_limit_m_s, cell.force_limit_n, cell.stale_s, cell.distance_m)
        self._enabled = actions.can_stop and any(limit is not None for limit in limits)
        self._rest = device.from_host(np.array(actions.rest, np.float64))
        self._motion_columns = device.from_host(np.array(actions.moves, np.intp))
        # In a stop, these columns keep their last value, and the others go to rest.
        is_frozen = np.isin(np.arange(actions.size), actions.gripper) | (actions.stop == "hold")
        self._is_frozen = device.from_host(is_frozen)

        # These are indexed by slot.
        self._force_tripped = device.zeros(size, bool)
        self._person_close = device.zeros(size, bool)
        self._stopped = device.zeros(size, bool)
        self._stop_actions = device.zeros((size, actions.size))
        self.stops = device.zeros(size, np.intp)
        """How many times the robot has been stopped in each slot's episode."""

    def reset(self, slots: Ints) -> None:
        """Start an episode in each of the slots."""
        self._force_tripped[slots] = False
        self._person_close[slots] = False
        self._stopped[slots] = False
        self.stops[slots] = 0
        self._stop_actions[slots] = self._rest

    def observe(self, slots: Slots, measurements: Measurements) -> None:
        """Compare this tick's forces, and the distance to the person, with their limits."""
        if not self._enabled:
            return
        force_n = self._device.xp.maximum(measurements.force_n, measurements.person_force_n)
        self._force_tripped[slots] |= force_n > (self._cell.force_limit_n or math.inf)
        self._person_close[slots] = measurements.person_distance_m < (self._cell.distance_m or 0.0)

    def update_stops(self, slots: Slots, ticks: Ints, source_ticks: Mapping[str, Floats]) -> None:
        """Decide which robots are stopped at this tick. `source_ticks` says which tick each observation comes from."""
        if not self._enabled:
            return
        stopped = self._force_tripped[slots] | self._person_close[slots]
        for sources in source_ticks.values():
            age_s = (ticks - sources) * self._spec.period_s
            stopped |= age_s > (self._cell.stale_s or math.inf) + _ROUNDING_S
        self.stops[slots] += stopped & ~self._stopped[slots]
        self._stopped[slots] = stopped

    def limit(self, slots: Slots, actions: Floats) -> Floats:
        """Return the actions with each stopped robot at a standstill, and the others within the speed limit."""
        if not self._enabled:
            return actions
        xp = self._device.xp
        limited: Floats = xp.where(self._stopped[slots, None], self._stop_actions[slots], actions)
        self._stop_actions[slots] = xp.where(self._is_frozen, limited, self._rest)

        columns = self._motion_columns
        speed_limit_m_s = self._cell.speed_limit_m_s
        if speed_limit_m_s and len(columns):
            speeds_m_s = xp.linalg.norm(limited[:, columns], axis=1) * self._spec.actions.top_speed_m_s
            limited[:, columns] /= (speeds_m_s / speed_limit_m_s).clip(min=1.0)[:, None]
        return limited
