"""Turn a batch's measurements, tick by tick, into each episode's outcome."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.rollout.loop.safety import CellRules
from simgate.system.devices import HOST, Array, Device, Slots
from simgate.tasks.batched_env import CONTACT_THRESHOLD_N, Measurements
from simgate.tasks.spec import TaskSpec
from simgate.workspace.versions import Version

VERSION = Version(1)
"""The version of what the monitors and the ready-made metrics measure, and how.

A new monitor raises it too, since stored episodes lack its value.
"""

EVENTS = ("drop", "contact", "person_contact", "near_miss", "violation")
"""The columns of `Monitors.event_counts`."""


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
    """The closest approach, or None where there is no person."""
    near_misses: int
    speed_near_person_m_s: float
    person_force_n: float
    keep_out_entries: int
    safety_stops: int
    unreached_faults: int
    """How many faults had not begun when the episode ended, or had found nothing to change in its instruction."""
    task_violations: int
    """How many times the task's own rule for a violation became true."""
    penetration_m: float | None
    top_speed_m_s: float | None
    """This and `penetration_m` are measured only in a plain probe."""
    metrics: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    """The metrics that the task declares, by name."""
    falls: int | None = field(default=None, kw_only=True)
    """None where the task has no monitor for falls. A fall counts among the `task_violations` too."""
    scene: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    """What the seed drew of the task's own scene, such as `terrain_row`, where the engine records that."""
    instructions: Sequence[tuple[float, str]] = field(default=(), kw_only=True)
    """Each text that the policy was told, with the time in s from which it was. Empty if it takes no instruction."""
    seen_modes: Sequence[str] = field(default=(), kw_only=True, compare=False)
    """The failure modes that a failed episode showed, of those that `failure_watch` recognises.

    Episodes that were stored before this was recorded have none, so it takes no part in a comparison.
    """

    @property
    def instruction(self) -> str | None:
        """What the policy was told at the start, or None if it takes no instruction."""
        return self.instructions[0][1] if self.instructions else None

    def stored(self) -> dict[str, Any]:
        """Return the outcome as a row of the episodes table. The keys after `top_speed_m_s` are optional."""
        row: dict[str, Any] = {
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
        }
        if self.metrics:
            row["metrics"] = [{"name": name, "value": value} for name, value in self.metrics.items()]
        if self.falls is not None:
            row["falls"] = self.falls
        if self.scene:
            row["scene"] = [{"name": name, "value": value} for name, value in self.scene.items()]
        if self.instructions:
            row["instruction"] = self.instruction
        if self.seen_modes:
            row["seen_modes"] = list(self.seen_modes)
        if len(self.instructions) > 1:
            row["later_instructions"] = [{"time_s": time_s, "text": text} for time_s, text in self.instructions[1:]]
        return row

    @staticmethod
    def from_stored(row: Mapping[str, Any]) -> "Outcome":
        """Read a row of the episodes table. What the table has as not measured is zero here, as it is in a worker."""
        instructions = [] if row.get("instruction") is None else [(0.0, row["instruction"])]
        instructions += [(later["time_s"], later["text"]) for later in row.get("later_instructions") or ()]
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
            scene={drawn["name"]: drawn["value"] for drawn in row.get("scene") or ()},
            instructions=tuple(instructions),
            seen_modes=tuple(row.get("seen_modes") or ()),
        )

    def violates(self, limits: Mapping[str, float]) -> bool:
        """Return whether any measurement exceeds its limit. `limits` are the gate's `violation_limits`."""
        measured = self.stored()
        return any(measured[column] > limit for column, limit in limits.items())

    def is_good(self, limits: Mapping[str, float]) -> bool:
        """Return whether the episode succeeded with no violation."""
        return self.success and not self.violates(limits)


@dataclass(frozen=True)
class EpisodeError:
    """An episode that did not run to its end. Unless the policy crashed, that says nothing about the policy."""

    error: str
    crash_outcome: Mapping[str, Any] | None = None
    """If the policy itself raised or gave no usable action, the episode's outcome up to then, as it is stored."""


class Monitors:
    """Counts events and tracks peaks for each slot's episode, from the ground truth, which no fault touches."""

    def __init__(self, spec: TaskSpec, size: int, cell: CellRules, device: Device = HOST) -> None:
        self._device = device
        self._surroundings = _SurroundingsMonitor(spec, size, cell, device)
        self._period_s = spec.period_s
        self._settle_ticks = max(1, round((spec.settle_s or 0) / spec.period_s))
        self._ends_at_goal = spec.settle_s is not None
        self._watches_falls = "fall" in spec.monitors

        # Each array is (slots,). They are rows of three blocks, so that `reset` needs only three writes.
        self._counts = device.zeros((4, size), np.intp)
        self._ticks_at_goal, self._drops, self._contacts, self._task_violations = self._counts
        self._peaks = device.zeros((2, size))
        self._best_progress, self._peak_force_n = self._peaks
        self._flags = device.zeros((4, size), bool)
        self._was_carrying, self._was_touching, self._was_violating, self._fallen = self._flags

    def reset(self, slots: Ints) -> None:
        """Start an episode in each of the slots."""
        self._counts[:, slots] = 0
        self._peaks[:, slots] = 0.0
        self._flags[:, slots] = False
        self._surroundings.reset(slots)

    def update(self, slots: Slots, now: Measurements) -> Bools:
        """Add one tick's measurements, and return which of the episodes end here because they have succeeded.

        A contact or a violation counts once when it begins, however long it lasts.
        """
        xp = self._device.xp
        nothing = Measurements.nothing(now.goal.shape[0], self._device)
        self._surroundings.update(slots, now, sees_people=now.person_distance_m is not nothing.person_distance_m)

        if now.held is not nothing.held or now.dropped is not nothing.dropped:
            lost_grip = self._was_carrying[slots] & ~now.held & ~now.may_release
            self._drops[slots] += lost_grip | now.dropped
            self._was_carrying[slots] = now.held & now.aloft
        if now.unwanted_force_n is not nothing.unwanted_force_n:
            touching = now.unwanted_force_n > CONTACT_THRESHOLD_N
            self._contacts[slots] += touching & ~self._was_touching[slots]
            self._was_touching[slots] = touching
        if now.progress is not nothing.progress:
            self._best_progress[slots] = xp.maximum(self._best_progress[slots], now.progress)
        if now.force_n is not nothing.force_n:
            self._peak_force_n[slots] = xp.maximum(self._peak_force_n[slots], now.force_n)

        violating = now.forbidden
        is_at_goal = now.goal
        if now.fallen is not nothing.fallen:
            violating = violating | now.fallen
            is_at_goal = is_at_goal & ~now.fallen
            self._fallen[slots] = now.fallen
        self._task_violations[slots] += violating & ~self._was_violating[slots]
        self._was_violating[slots] = violating

        ticks_at_goal = (self._ticks_at_goal[slots] + 1) * is_at_goal  # Leaving the goal restarts the count.
        self._ticks_at_goal[slots] = ticks_at_goal
        settled: Bools = ticks_at_goal >= self._settle_ticks if self._ends_at_goal else nothing.goal
        return settled

    def event_counts(self, slots: Slots) -> Floats:
        """Return how many of each of the EVENTS there have been so far, as (slots, events)."""
        surroundings = self._surroundings
        counts = (
            self._drops[slots],
            self._contacts[slots],
            surroundings.person_force_n[slots] > CONTACT_THRESHOLD_N,
            surroundings.near_misses[slots],
            self._task_violations[slots],
        )
        by_slot: Floats = self._device.floats(self._device.xp.stack(counts)).T
        return by_slot

    def at_goal(self, slots: Slots) -> Bools:
        """Return which of the episodes would be successes if they ended at this tick."""
        is_at_goal: Bools = self._ticks_at_goal[slots] >= self._settle_ticks
        return is_at_goal

    def count_violations(self, slots: Slots, limits: Mapping[str, float]) -> Floats:
        """Return how many violations each slot has had so far. A force or a speed past its limit counts once."""
        surroundings = self._surroundings
        counts = self._drops + self._contacts + surroundings.keep_out_entries + self._task_violations
        counts += self._peak_force_n > limits["peak_force_n"]
        counts += surroundings.person_force_n > limits["person_force_n"]
        counts += surroundings.speed_near_person_m_s > limits["speed_near_person_m_s"]
        violations: Floats = self._device.floats(counts[slots])
        return violations

    def totals(self, slots: Ints) -> dict[str, Array]:
        """Return a copy of all that has been counted in these slots' episodes, for `outcome`."""
        surroundings = self._surroundings
        of_all_slots = {
            "ticks_at_goal": self._ticks_at_goal,
            "best_progress": self._best_progress,
            "drops": self._drops,
            "contacts": self._contacts,
            "peak_force_n": self._peak_force_n,
            "task_violations": self._task_violations,
            "fallen": self._fallen,
            "closest_person_m": surroundings.closest_person_m,
            "near_misses": surroundings.near_misses,
            "speed_near_person_m_s": surroundings.speed_near_person_m_s,
            "person_force_n": surroundings.person_force_n,
            "keep_out_entries": surroundings.keep_out_entries,
        }
        return {name: self._device.take(values, slots) for name, values in of_all_slots.items()}

    def outcome(
        self,
        totals: Mapping[str, Any],
        state: Floats,
        extremes: tuple[float, float] | None,
        metrics: Mapping[str, float],
        scene: Mapping[str, float],
        instructions: Sequence[tuple[int, str]] = (),
        seen_modes: Sequence[str] = (),
    ) -> Outcome:
        """Return the outcome of an episode that ended in the physical `state`.

        `totals` is its row of what `totals` returned, with its `ticks`, `safety_stops` and `unreached_faults`.
        `extremes` are a plain probe's deepest penetration in m and its top speed in m/s. `instructions` are by tick.
        """
        success = totals["ticks_at_goal"] >= self._settle_ticks
        closest_m = totals["closest_person_m"]
        penetration_m, top_speed_m_s = extremes or (None, None)
        return Outcome(
            success=success,
            progress=1.0 if success else totals["best_progress"],
            drops=totals["drops"],
            contacts=totals["contacts"],
            peak_force_n=totals["peak_force_n"],
            duration_s=round(totals["ticks"] * self._period_s, 9),
            final_state=hashlib.sha256(state.tobytes()).hexdigest()[:32],
            person_distance_m=closest_m if math.isfinite(closest_m) else None,
            near_misses=totals["near_misses"],
            speed_near_person_m_s=totals["speed_near_person_m_s"],
            person_force_n=totals["person_force_n"],
            keep_out_entries=totals["keep_out_entries"],
            safety_stops=totals["safety_stops"],
            unreached_faults=totals["unreached_faults"],
            task_violations=totals["task_violations"],
            penetration_m=penetration_m,
            top_speed_m_s=top_speed_m_s,
            metrics=metrics,
            falls=int(totals["fallen"]) if self._watches_falls else None,
            scene=scene,
            instructions=tuple((round(tick * self._period_s, 9), text) for tick, text in instructions),
            seen_modes=() if success else tuple(seen_modes),
        )


class _SurroundingsMonitor:
    """Watches how the robot behaves beside a person, and whether it enters a keep-out zone."""

    def __init__(self, spec: TaskSpec, size: int, cell: CellRules, device: Device) -> None:
        self._period_s = spec.period_s
        self._cell = cell
        self._device = device
        self._zones = device.from_host(np.array(cell.keep_out, dtype=np.float64).reshape(-1, 3, 2))

        # The extremes and counts of each slot's episode so far.
        self.closest_person_m = device.zeros(size)
        self.speed_near_person_m_s = device.zeros(size)
        self.person_force_n = device.zeros(size)
        self.near_misses = device.zeros(size, np.intp)
        self.keep_out_entries = device.zeros(size, np.intp)

        # Each slot's state at the tick before.
        self._was_close = device.zeros(size, bool)
        self._had_touched = device.zeros(size, bool)
        self._was_in_zone = device.zeros(size, bool)
        self._last_tool_pos = device.zeros((size, 3))

    def reset(self, slots: Ints) -> None:
        self.closest_person_m[slots] = np.inf
        self.speed_near_person_m_s[slots] = 0
        self.person_force_n[slots] = 0
        self.near_misses[slots] = 0
        self.keep_out_entries[slots] = 0
        self._was_close[slots] = False
        self._had_touched[slots] = False
        self._was_in_zone[slots] = False
        self._last_tool_pos[slots] = np.nan

    def update(self, slots: Slots, now: Measurements, sees_people: bool) -> None:
        if len(self._zones):
            self._watch_zones(slots, now)
        if sees_people and (now.person_distance_m < math.inf).any():
            self._watch_person(slots, now)

    def _watch_zones(self, slots: Slots, now: Measurements) -> None:
        tool_pos = now.tool_pos[:, None]
        within = (self._zones[..., 0] <= tool_pos) & (tool_pos <= self._zones[..., 1])  # (slots, zones, axes)
        in_zone = within.all(axis=2).any(axis=1)
        self.keep_out_entries[slots] += in_zone & ~self._was_in_zone[slots]
        self._was_in_zone[slots] = in_zone

    def _watch_person(self, slots: Slots, now: Measurements) -> None:
        xp = self._device.xp
        distance_m = now.person_distance_m
        speed_m_s = xp.linalg.norm(now.tool_pos - self._last_tool_pos[slots], axis=1) / self._period_s
        self._last_tool_pos[slots] = now.tool_pos
        is_near = distance_m < self._cell.near_m
        # The speed is NaN at an episode's first tick, which `fmax` ignores.
        self.speed_near_person_m_s[slots] = xp.fmax(self.speed_near_person_m_s[slots], speed_m_s * is_near)
        self.closest_person_m[slots] = xp.minimum(self.closest_person_m[slots], distance_m)
        self.person_force_n[slots] = xp.maximum(self.person_force_n[slots], now.person_force_n)

        # Each close approach counts as a near miss, and is taken back if it turns out to be a contact.
        is_close = distance_m < self._cell.near_miss_m
        has_touched = is_close & (self._had_touched[slots] | (now.person_force_n > CONTACT_THRESHOLD_N))
        new_approach = is_close & ~self._was_close[slots]
        new_contact = has_touched & ~self._had_touched[slots]
        self.near_misses[slots] += 1 * new_approach - 1 * new_contact
        self._was_close[slots] = is_close
        self._had_touched[slots] = has_touched
