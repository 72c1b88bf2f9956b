"""Turn a batch's measurements, tick by tick, into each episode's outcome."""

import hashlib
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.tasks.seam import Measurements, TaskSpec

CONTACT_N = 1.0
"""The least force that counts as an unwanted contact."""


@dataclass(frozen=True)
class Outcome:
    """What happened in an episode. Whether that is a violation is for the gate's settings to say."""

    success: bool
    progress: float
    drops: int
    contacts: int
    peak_force_n: float
    duration_s: float
    final_state: str
    """A hash of the last physical state."""


@dataclass(frozen=True)
class Failure:
    """An episode with no outcome, which says nothing about the policy's skill."""

    error: str


class Monitors:
    def __init__(self, spec: TaskSpec, size: int) -> None:
        self._period_s, self._settle_ticks = spec.period_s, max(1, round(spec.settle_s / spec.period_s))
        self._counts = np.zeros((3, size), dtype=np.intp)
        self._peaks = np.zeros((2, size))
        self._flags = np.zeros((2, size), dtype=bool)
        self._at_goal, self._drops, self._contacts = self._counts
        self._progress, self._force_n = self._peaks
        self._carrying, self._touching = self._flags

    def reset(self, slots: Ints) -> None:
        self._counts[:, slots], self._peaks[:, slots], self._flags[:, slots] = 0, 0.0, False

    def update(self, slots: Ints, now: Measurements) -> Bools:
        """Take in one tick, and say which of the slots have succeeded."""
        self._drops[slots] += self._carrying[slots] & ~now.held & ~now.may_release
        self._carrying[slots] = now.held & now.aloft
        touching = now.unwanted_force_n > CONTACT_N
        self._contacts[slots] += touching & ~self._touching[slots]
        self._touching[slots] = touching
        self._progress[slots] = np.maximum(self._progress[slots], now.progress)
        self._force_n[slots] = np.maximum(self._force_n[slots], now.force_n)
        at_goal = self._at_goal[slots] = (self._at_goal[slots] + 1) * now.goal
        settled: Bools = at_goal >= self._settle_ticks
        return settled

    def outcome(self, slot: int, ticks: int, state: Floats) -> Outcome:
        success = bool(self._at_goal[slot] >= self._settle_ticks)
        return Outcome(
            success=success,
            progress=1.0 if success else float(self._progress[slot]),
            drops=int(self._drops[slot]),
            contacts=int(self._contacts[slot]),
            peak_force_n=float(self._force_n[slot]),
            duration_s=round(ticks * self._period_s, 9),
            final_state=hashlib.sha256(state.tobytes()).hexdigest()[:32],
        )
