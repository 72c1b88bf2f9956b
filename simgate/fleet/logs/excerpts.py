"""Pick the part of a log in which the robot moves most, which is all that a fit needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from simgate.fleet.logs.motion import Motion, joint_motions
from simgate.fleet.logs.recording import RecordingWindow
from simgate.stats.signals import robust_range

MAX_FIT_SAMPLES = 20_000
"""The most samples of each joint that one fit uses."""
_RATE_TOLERANCE = 0.02
"""Logs can be joined if their sampling periods differ by less than this share."""


@dataclass(frozen=True)
class MotionExcerpt:
    """Part of one robot's motion, by joint, and where it came from."""

    joints: dict[str, Motion]
    robot: str | None = None
    task: str | None = None
    origin: str = "real"
    time: datetime | None = None
    sources: tuple[str, ...] = ()
    has_nominal_stamps: bool = False
    """Whether its timestamps are only frame ÷ fps, so that its period is not a measured one."""

    @property
    def start_s(self) -> float:
        """The time of the earliest sample."""
        return float(min(motion.time_s[0] for motion in self.joints.values()))

    @property
    def travel(self) -> float:
        """How far the commands of all joints move in total."""
        return sum(float(np.abs(np.diff(motion.command)).sum()) for motion in self.joints.values())

    @property
    def moves(self) -> bool:
        """Whether any joint is commanded to move."""
        return any(robust_range(motion.command) > 1e-6 for motion in self.joints.values())

    def in_radians(self) -> "MotionExcerpt":
        """Return a copy with the commands and the measurements converted from degrees."""
        joints = {
            name: replace(motion, command=np.radians(motion.command), measured=np.radians(motion.measured))
            for name, motion in self.joints.items()
        }
        return replace(self, joints=joints)

    def at_rate(self, rate_hz: float) -> "MotionExcerpt":
        """Return a copy whose frames are as far apart as in a loop that really ran at this rate."""
        joints = {name: replace(motion, period_s=1 / rate_hz) for name, motion in self.joints.items()}
        return replace(self, joints=joints)

    def with_labels(self, labels: Mapping[str, str], time: datetime | None) -> "MotionExcerpt":
        """Return a copy with this date, and with the robot, task and origin in `labels`."""
        return replace(self, robot=labels.get("robot"), task=labels.get("task"), origin=labels["origin"], time=time)


def best_excerpt(stretch: RecordingWindow, best_so_far: MotionExcerpt | None) -> MotionExcerpt | None:
    """Return an excerpt of this stretch if its commands travel further than in `best_so_far`, or else that one."""
    joints: dict[str, Motion] = {}
    for motion in joint_motions(stretch):
        name = motion.channel.name
        if name in joints:
            name = f"{name} on {motion.channel.topic}"
        joints[name] = motion.most_active_part(MAX_FIT_SAMPLES)
    if not joints:
        return best_so_far
    excerpt = MotionExcerpt(joints)
    if best_so_far is None or excerpt.travel > best_so_far.travel:
        return excerpt
    return best_so_far


def join_excerpts(excerpts: Sequence[MotionExcerpt]) -> MotionExcerpt:
    """Join as many of the last excerpts as one fit can use, such as the episodes of a dataset.

    The result has the labels of the last excerpt that moves. A log at another rate than that one is left out.
    """
    moving = [excerpt for excerpt in excerpts if excerpt.moves] or list(excerpts)
    last = moving[-1]
    parts: dict[str, list[Motion]] = {}
    sources: list[str] = []
    for excerpt in reversed(moving):
        for name, motion in excerpt.joints.items():
            if name not in last.joints:
                continue
            later_parts = parts.get(name, [])
            same_rate = abs(motion.period_s / last.joints[name].period_s - 1) < _RATE_TOLERANCE
            if same_rate and sum(map(len, later_parts)) + len(motion) <= MAX_FIT_SAMPLES:
                parts[name] = [motion, *later_parts]
                sources = [*excerpt.sources, *sources]
    joints = {name: _concatenate(motions) for name, motions in parts.items()}
    is_nominal = any(excerpt.has_nominal_stamps for excerpt in moving)
    return replace(last, joints=joints, sources=tuple(dict.fromkeys(sources)), has_nominal_stamps=is_nominal)


def _concatenate(parts: list[Motion]) -> Motion:
    """Put motions end to end, each in segments of its own. The times count from 0, and leave out the pauses."""
    segments = []
    next_segment = np.intp(0)
    for part in parts:
        renumbered = part.segment - part.segment[0] + next_segment
        segments.append(renumbered)
        next_segment = renumbered[-1] + 1
    segment = np.concatenate(segments)
    return replace(
        parts[-1],
        time_s=np.arange(len(segment), dtype=np.float64) * parts[-1].period_s,
        command=np.concatenate([part.command for part in parts]),
        measured=np.concatenate([part.measured for part in parts]),
        segment=segment,
    )
