"""Record an episode as the frames of a dataset: what the policy saw and did, and the ground truth beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.rollout.loop.buffers import make_buffer
from simgate.rollout.loop.monitored_env import MonitoredEnv
from simgate.rollout.loop.monitors import Outcome
from simgate.rollout.loop.reward import Reward
from simgate.rollout.loop.traces import TracedOutcome
from simgate.system.devices import Slots
from simgate.tasks.batched_env import Tick

# The names of a dataset's features.
STATE = "observation.state"
ACTION = "action"
SENT = "command.sent"
APPLIED = "command.applied"
OBSERVATIONS = "true.observations"
POSES = "true.poses"
FORCES = "true.forces_n"
MEASURES = "true.measures"
FAULTS_ACTIVE = "true.faults_active"
REWARD = "next.reward"
SUCCESS = "next.success"
VIOLATION = "next.violation"

IMAGE_PREFIX = "@image."
"""The prefix of an image's name in a captured trace."""

_NO_PERSON_M = 100.0
"""The distance to a person that a dataset has when there is no person."""
_POSE_WIDTH = 7
"""A position and a quaternion."""


@dataclass(frozen=True)
class CaptureOptions:
    """What a dataset records. Each list is the same for all its episodes, and what an episode's scene lacks is zero."""

    violation_limits: Mapping[str, float]
    observations: Sequence[str]
    bodies: Sequence[str]
    contacts: Sequence[str]
    measures: Sequence[str]
    faults: Sequence[Sequence[str]]
    """The name and the label of each fault."""
    images: Sequence[str]
    labelled_objects: Sequence[str] | None
    """The objects that a segmentation numbers from 1, or None for no segmentation."""
    privileged: bool
    """Whether the policy is an expert, which sees the ground truth."""


class FrameRecorder:
    """Records each tick of each slot as a frame of a dataset."""

    def __init__(self, env: MonitoredEnv, options: CaptureOptions) -> None:
        self._env = env
        self._options = options
        self._reward = Reward(env, options.violation_limits)
        self._vectors = make_buffer(env, packed=True)
        self._images = make_buffer(env)

    def start_wave(self) -> None:
        """Forget the last wave."""
        self._vectors.clear()
        self._images.clear()

    def record_truth(self, slots: Slots, now: Tick, over: Bools) -> None:
        """Record the ground truth at this tick, and what the step that led to it earned."""
        env = self._env
        options = self._options
        with np.errstate(invalid="ignore", over="ignore"):  # A diverged slot contains NaN.
            reward = self._reward.score_step(slots, now, over)
            poses, forces_n = now.physics()
        truth = env.with_last_action(slots, now.truth or now.observations)
        measured = now.measurements.stored()
        measured = measured | {"person_distance_m": measured["person_distance_m"].clip(max=_NO_PERSON_M)}

        no_pose = env.device.zeros((len(over), _POSE_WIDTH))
        no_force = no_pose[:, 0]
        features: dict[str, Sequence[Floats | Bools]] = {
            OBSERVATIONS: [truth[name] for name in env.spec.observations],
            POSES: [poses.get(name, no_pose) for name in options.bodies],
            FORCES: [forces_n.get(name, no_force) for name in options.contacts],
            MEASURES: [measured[name] for name in options.measures],
            REWARD: [reward.total],
            SUCCESS: [reward.success],
            VIOLATION: [reward.violations > 0],
        }
        self._write_features(slots, env.ticks[slots], features)

    def record_observations(self, slots: Slots, sensed: Observations) -> None:
        """Record what the policy gets at this tick, and which faults are in force."""
        options = self._options
        schedule = self._env.schedule
        ticks = self._env.ticks[slots]
        in_force = [schedule.ticks_since_onset((name, label), slots, ticks) >= 0 for name, label in options.faults]
        state = [sensed[name] for name in options.observations]
        self._write_features(slots, ticks, {STATE: state, FAULTS_ACTIVE: in_force})
        self._images.write(slots, ticks, {IMAGE_PREFIX + name: sensed[name] for name in options.images})

    def record_actions(self, slots: Slots, ticks: Ints, sent: Floats, applied: Floats, labels: Floats) -> None:
        """Record the action to learn from, the one that the policy sent, and the one that reached the robot."""
        self._vectors.write(slots, ticks, {ACTION: labels, SENT: sent, APPLIED: applied})

    def attach_traces(self, outcomes: Mapping[int, Outcome], seeds: Mapping[int, int]) -> dict[int, Outcome]:
        """Return the outcomes, by slot, with a frame for each action. A `next.` feature is of the tick after that."""
        frame_counts = {slot: round(outcome.duration_s / self._env.spec.period_s) for slot, outcome in outcomes.items()}
        vectors = self._vectors.read(frame_counts)
        images = self._images.read(frame_counts)
        with_frames: dict[int, Outcome] = {}
        for slot, outcome in outcomes.items():
            frames = {}
            for name, values in (vectors[slot] | images[slot]).items():
                first = 1 if name.startswith("next.") else 0
                frames[name] = values[first : first + frame_counts[slot]]
            with_frames[slot] = TracedOutcome(**vars(outcome), trace=frames)
        return with_frames

    def _write_features(self, slots: Slots, ticks: Ints, features: Mapping[str, Sequence[Floats | Bools]]) -> None:
        """Write each feature as its parts side by side. A feature with no parts is left out."""
        column_stack = self._env.device.xp.column_stack
        stacked = {name: column_stack(parts) for name, parts in features.items() if parts}
        self._vectors.write(slots, ticks, stacked)
