"""An episode as the frames of a dataset: what the policy saw and did, and the truth beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.rollout.loop.monitored_env import MonitoredEnv
from simgate.rollout.loop.monitors import Outcome
from simgate.rollout.loop.reward import Reward
from simgate.rollout.loop.traces import SignalBuffer, TracedOutcome
from simgate.tasks.batched_env import Tick

STATE, ACTION, SENT, APPLIED = "observation.state", "action", "command.sent", "command.applied"
OBSERVATIONS, POSES, FORCES, MEASURES = "true.observations", "true.poses", "true.forces_n", "true.measures"
ACTIVE, REWARD, SUCCESS, VIOLATION = "true.faults_active", "next.reward", "next.success", "next.violation"
IMAGE = "@image."
NOBODY_M = 100.0
"""The distance to a person where there is none."""


@dataclass(frozen=True)
class CaptureOptions:
    """Each list is the same for all episodes of a dataset. What an episode's scene lacks is zero."""

    violation_limits: Mapping[str, float]
    observations: Sequence[str]
    bodies: Sequence[str]
    contacts: Sequence[str]
    measures: Sequence[str]
    faults: Sequence[Sequence[str]]
    """Each is a name and a label."""
    images: Sequence[str]
    things: Sequence[str] | None
    """As an image path takes it."""
    privileged: bool
    """Whether the policy is an expert, which sees the truth."""


class FrameRecorder:
    def __init__(self, batch: MonitoredEnv, capture: CaptureOptions) -> None:
        self._batch, self._capture, self._reward = batch, capture, Reward(batch, capture.violation_limits)
        self._values, self._images = SignalBuffer(batch, packed=True), SignalBuffer(batch)

    def judged(self, slots: Ints, now: Tick, over: Bools) -> None:
        batch, capture, nothing = self._batch, self._capture, np.zeros((len(slots), 7))
        with np.errstate(invalid="ignore", over="ignore"):  # A diverged slot holds NaN.
            earned, (poses, forces_n) = self._reward.take(slots, now, over), now.physics()
        truth = batch.echoed(slots, now.truth or now.observations)
        measured = now.measurements.stored()
        measured = measured | {"person_distance_m": np.minimum(measured["person_distance_m"], NOBODY_M)}
        columns = {
            OBSERVATIONS: [truth[name] for name in batch.spec.observations],
            POSES: [poses.get(name, nothing) for name in capture.bodies],
            FORCES: [forces_n.get(name, nothing[:, 0]) for name in capture.contacts],
            MEASURES: [measured[name] for name in capture.measures],
            REWARD: [earned.total],
            SUCCESS: [earned.success],
            VIOLATION: [earned.violations > 0],
        }
        self._note(slots, batch.ticks[slots], columns)

    def sensed(self, slots: Ints, seen: Observations) -> None:
        capture, ticks = self._capture, self._batch.ticks[slots]
        active = [self._batch.schedule.since((name, label), slots, ticks) >= 0 for name, label in capture.faults]
        self._note(slots, ticks, {STATE: [seen[name] for name in capture.observations], ACTIVE: active})
        self._images.note(slots, ticks, {IMAGE + name: seen[name] for name in capture.images})

    def acted(self, slots: Ints, ticks: Ints, sent: Floats, applied: Floats, labels: Floats) -> None:
        self._values.note(slots, ticks, {ACTION: labels, SENT: sent, APPLIED: applied})

    def _note(self, slots: Ints, ticks: Ints, columns: Mapping[str, Sequence[Floats | Bools]]) -> None:
        self._values.note(slots, ticks, {name: np.column_stack(parts) for name, parts in columns.items() if parts})

    def attach(self, slot: int, seed: int, outcome: Outcome) -> Outcome:
        """A row for each action. What comes `next` is that of the tick after."""
        frames, trace = int(self._batch.ticks[slot]), self._values.read(slot) | self._images.read(slot)
        rows = {name: values[name.startswith("next.") :][:frames] for name, values in trace.items()}
        return TracedOutcome(**vars(outcome), trace=rows)
