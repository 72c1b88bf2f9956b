"""Turn a batch's measurements, tick by tick, into each episode's outcome."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.rollout.loop.safety import CellRules
from simgate.tasks.batched_env import CONTACT_N, Measurements
from simgate.tasks.spec import TaskSpec
from simgate.workspace.versions import Version

VERSION = Version(1)
"""Of what is measured, and how. A new monitor raises it too, since stored episodes lack its value."""
EVENTS = ("drop", "contact", "person_contact", "near_miss", "violation")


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
    person_distance_m: float | None
    """The least, or None where there is no person."""
    near_misses: int
    speed_near_person_m_s: float
    person_force_n: float
    keep_out_entries: int
    safety_stops: int
    unreached_faults: int
    """Those that had not begun when it ended."""
    task_violations: int
    """Each time that the task's own rule for a violation came to hold."""
    penetration_m: float | None
    top_speed_m_s: float | None
    """Both are measured only in a plain probe."""
    metrics: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    """Those that its task declares."""
    falls: int | None = field(default=None, kw_only=True)
    """None where its task has no monitor for them. A fall counts among the `task_violations` too."""

    def stored(self) -> dict[str, Any]:
        """Return it by the columns of a table of episodes."""
        metrics = [{"name": name, "value": value} for name, value in self.metrics.items()]
        declared = ({"metrics": metrics} if metrics else {}) | ({} if self.falls is None else {"falls": self.falls})
        return {
            "success": self.success,
            "progress": self.progress,
            "drops": self.drops,
            "contacts": self.contacts,
            "peak_force_n": self.peak_force_n,
            "duration_s": self.duration_s,
            "final_state": self.final_state,
            "person_distance_m": self.person_distance_m,
            "near_misses": self.near_misses,
            "speed_near_person_m_s": self.speed_near_person_m_s,
            "person_force_n": self.person_force_n,
            "keep_out_entries": self.keep_out_entries,
            "safety_stops": self.safety_stops,
            "unreached_faults": self.unreached_faults,
            "task_violations": self.task_violations,
            "penetration_m": self.penetration_m,
            "top_speed_m_s": self.top_speed_m_s,
        } | declared

    @staticmethod
    def from_stored(row: Mapping[str, Any]) -> "Outcome":
        """What a table has as not measured is zero here, as it is in a worker."""
        return Outcome(
            success=row["success"],
            progress=row["progress"],
            drops=row["drops"] or 0,
            contacts=row["contacts"] or 0,
            peak_force_n=row["peak_force_n"] or 0.0,
            duration_s=row["duration_s"],
            final_state=row["final_state"],
            person_distance_m=row["person_distance_m"],
            near_misses=row["near_misses"],
            speed_near_person_m_s=row["speed_near_person_m_s"] or 0.0,
            person_force_n=row["person_force_n"] or 0.0,
            keep_out_entries=row["keep_out_entries"],
            safety_stops=row["safety_stops"],
            unreached_faults=row["unreached_faults"],
            task_violations=row["task_violations"],
            penetration_m=row["penetration_m"],
            top_speed_m_s=row["top_speed_m_s"],
            metrics={metric["name"]: metric["value"] for metric in row.get("metrics") or ()},
            falls=row.get("falls"),
        )

    def violates(self, limits: Mapping[str, float]) -> bool:
        """`limits` are the gate's `violation_limits`."""
        measured = self.stored()
        return any(measured[column] > most for column, most in limits.items())

    def is_good(self, limits: Mapping[str, float]) -> bool:
        return self.success and not self.violates(limits)


@dataclass(frozen=True)
class EpisodeError:
    """An episode that did not run to its end. Unless the policy crashed, that says nothing about the policy."""

    error: str
    crashed: Mapping[str, Any] | None = None
    """Where the policy itself raised or gave no usable action: the episode's outcome up to then, as it is stored."""


class Monitors:
    def __init__(self, spec: TaskSpec, size: int, cell: CellRules) -> None:
        self._surroundings = _Surroundings(spec, size, cell)
        self._period_s, self._settle_ticks = spec.period_s, max(1, round((spec.settle_s or 0) / spec.period_s))
        self._ends_at_goal = spec.settle_s is not None
        self._counts = np.zeros((4, size), dtype=np.intp)
        self._peaks = np.zeros((2, size))
        self._flags = np.zeros((4, size), dtype=bool)
        self._watches_falls = "fall" in spec.monitors
        self._at_goal, self._drops, self._contacts, self._violations = self._counts
        self._progress, self._force_n = self._peaks
        self._carrying, self._touching, self._forbidden, self._fallen = self._flags

    def reset(self, slots: Ints) -> None:
        self._counts[:, slots], self._peaks[:, slots], self._flags[:, slots] = 0, 0.0, False
        self._surroundings.reset(slots)

    def update(self, slots: Ints, now: Measurements) -> Bools:
        """Take in one tick, and say which of the slots have succeeded."""
        self._surroundings.update(slots, now)
        self._drops[slots] += (self._carrying[slots] & ~now.held & ~now.may_release) | now.dropped
        self._carrying[slots] = now.held & now.aloft
        touching = now.unwanted_force_n > CONTACT_N
        self._contacts[slots] += touching & ~self._touching[slots]
        self._touching[slots] = touching
        forbidden = now.forbidden | now.fallen
        self._violations[slots] += forbidden & ~self._forbidden[slots]
        self._forbidden[slots] = forbidden
        self._fallen[slots] = now.fallen
        self._progress[slots] = np.maximum(self._progress[slots], now.progress)
        self._force_n[slots] = np.maximum(self._force_n[slots], now.force_n)
        at_goal = self._at_goal[slots] = (self._at_goal[slots] + 1) * (now.goal & ~now.fallen)
        settled: Bools = (at_goal >= self._settle_ticks) & self._ends_at_goal
        return settled

    def events(self, slots: Ints) -> Floats:
        """(slots, EVENTS): how many of each there have been."""
        around = self._surroundings
        touched = around.force_n[slots] > CONTACT_N
        counts = self._drops[slots], self._contacts[slots], touched, around.near_misses[slots], self._violations[slots]
        return np.array(counts, dtype=np.float64).T

    def at_goal(self, slots: Ints) -> Bools:
        """Which would be successes if they ended now."""
        return self._at_goal[slots] >= self._settle_ticks

    def violations(self, slots: Ints, limits: Mapping[str, float]) -> Floats:
        """How many there have been. A force or a speed past its limit counts once."""
        around = self._surroundings
        measured = {
            "drops": self._drops,
            "contacts": self._contacts,
            "keep_out_entries": around.entries,
            "task_violations": self._violations,
            "peak_force_n": self._force_n,
            "person_force_n": around.force_n,
            "speed_near_person_m_s": around.speed_m_s,
        }
        beyond = (values if values.dtype.kind == "i" else values > limits[name] for name, values in measured.items())
        return np.asarray(sum(beyond), dtype=np.float64)[slots]

    def outcome(
        self,
        slot: int,
        ticks: int,
        state: Floats,
        safety_stops: int,
        unreached_faults: int,
        extremes: tuple[float, float] | None,
    ) -> Outcome:
        around = self._surroundings
        success = bool(self._at_goal[slot] >= self._settle_ticks)
        return Outcome(
            success=success,
            progress=1.0 if success else float(self._progress[slot]),
            drops=int(self._drops[slot]),
            contacts=int(self._contacts[slot]),
            peak_force_n=float(self._force_n[slot]),
            duration_s=round(ticks * self._period_s, 9),
            final_state=hashlib.sha256(state.tobytes()).hexdigest()[:32],
            person_distance_m=float(around.least_m[slot]) if np.isfinite(around.least_m[slot]) else None,
            near_misses=int(around.near_misses[slot]),
            speed_near_person_m_s=float(around.speed_m_s[slot]),
            person_force_n=float(around.force_n[slot]),
            keep_out_entries=int(around.entries[slot]),
            safety_stops=safety_stops,
            unreached_faults=unreached_faults,
            task_violations=int(self._violations[slot]),
            penetration_m=extremes[0] if extremes else None,
            top_speed_m_s=extremes[1] if extremes else None,
            falls=int(self._fallen[slot]) if self._watches_falls else None,
        )


class _Surroundings:
    """How the robot fares beside a person, and with the zones that it must keep out of."""

    def __init__(self, spec: TaskSpec, size: int, cell: CellRules) -> None:
        self._period_s, self._cell = spec.period_s, cell
        self._zones = np.array(cell.keep_out, dtype=np.float64).reshape(-1, 3, 2)
        self.least_m, self.speed_m_s, self.force_n = np.zeros((3, size))
        self.near_misses, self.entries = np.zeros((2, size), dtype=np.intp)
        self._close, self._touched, self._inside = np.zeros((3, size), dtype=bool)
        self._tool = np.zeros((size, 3))

    def reset(self, slots: Ints) -> None:
        self.least_m[slots], self._tool[slots] = np.inf, np.nan
        for values in (self.speed_m_s, self.force_n, self.near_misses, self.entries):
            values[slots] = 0
        self._close[slots], self._touched[slots], self._inside[slots] = False, False, False

    def update(self, slots: Ints, now: Measurements) -> None:
        if len(self._zones):
            at = now.tool_pos[:, None]
            inside = ((self._zones[..., 0] <= at) & (at <= self._zones[..., 1])).all(axis=2).any(axis=1)
            self.entries[slots] += inside & ~self._inside[slots]
            self._inside[slots] = inside
        distance_m = now.person_distance_m
        if not np.isfinite(distance_m).any():
            return
        speed_m_s = np.linalg.norm(now.tool_pos - self._tool[slots], axis=1) / self._period_s
        self._tool[slots] = now.tool_pos
        self.speed_m_s[slots] = np.fmax(self.speed_m_s[slots], speed_m_s * (distance_m < self._cell.near_m))
        self.least_m[slots] = np.minimum(self.least_m[slots], distance_m)
        self.force_n[slots] = np.maximum(self.force_n[slots], now.person_force_n)
        # Each close approach is a near miss, until it turns out to be a contact.
        close = distance_m < self._cell.near_miss_m
        touched = close & (self._touched[slots] | (now.person_force_n > CONTACT_N))
        self.near_misses[slots] += (close & ~self._close[slots]) * 1 - (touched & ~self._touched[slots])
        self._close[slots], self._touched[slots] = close, touched
