"""The liveliest part of a log's motion, which is all that a fit needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from simgate.fleet.logs.motion import Motion, motions
from simgate.fleet.logs.recording import RecordingWindow
from simgate.stats.series import span

SAMPLES = 20_000
"""The most that one fit uses, for each joint."""


@dataclass(frozen=True)
class MotionExcerpt:
    joints: dict[str, Motion]
    robot: str | None = None
    task: str | None = None
    origin: str = "real"
    time: datetime | None = None
    sources: tuple[str, ...] = ()

    @property
    def start_s(self) -> float:
        return float(min(motion.time_s[0] for motion in self.joints.values()))

    @property
    def travel(self) -> float:
        return sum(float(np.abs(np.diff(motion.command)).sum()) for motion in self.joints.values())

    @property
    def moves(self) -> bool:
        return any(span(motion.command) > 1e-6 for motion in self.joints.values())

    def in_radians(self) -> "MotionExcerpt":
        joints = {
            name: replace(motion, command=np.radians(motion.command), measured=np.radians(motion.measured))
            for name, motion in self.joints.items()
        }
        return replace(self, joints=joints)

    def of(self, labels: Mapping[str, str], time: datetime | None) -> "MotionExcerpt":
        return replace(self, robot=labels.get("robot"), task=labels.get("task"), origin=labels["origin"], time=time)


def best_excerpt(stretch: RecordingWindow, best: MotionExcerpt | None) -> MotionExcerpt | None:
    """Of this stretch, or the best so far."""
    joints: dict[str, Motion] = {}
    for motion in motions(stretch):
        name = motion.channel.name
        joints[f"{name} on {motion.channel.topic}" if name in joints else name] = _liveliest(motion)
    return max(
        filter(None, (best, MotionExcerpt(joints) if joints else None)), key=lambda one: one.travel, default=None
    )


def _liveliest(motion: Motion) -> Motion:
    if len(motion) <= SAMPLES:
        return motion
    travel = np.abs(np.diff(motion.command, prepend=motion.command[0])).cumsum()
    start = int((travel[SAMPLES:] - travel[:-SAMPLES]).argmax())
    return motion[np.arange(start, start + SAMPLES)]  # A copy, which lets go of the rest.


def joined(excerpts: Sequence[MotionExcerpt]) -> MotionExcerpt:
    """The last that fit in one, such as the episodes of a dataset. A log at another rate is left out."""
    moving = [excerpt for excerpt in excerpts if excerpt.moves] or list(excerpts)
    last, parts, sources = moving[-1], dict[str, list[Motion]](), list[str]()
    for excerpt in reversed(moving):
        for name, motion in excerpt.joints.items():
            have = parts.get(name, [])
            alike = name in last.joints and abs(motion.period_s / last.joints[name].period_s - 1) < 0.02
            if alike and sum(map(len, have)) + len(motion) <= SAMPLES:
                parts[name] = [motion, *have]
                sources = [*excerpt.sources, *sources]
    return replace(
        last, joints={name: _end_to_end(found) for name, found in parts.items()}, sources=tuple(dict.fromkeys(sources))
    )


def _end_to_end(parts: list[Motion]) -> Motion:
    """Its times count from 0, and leave out the pauses."""
    firsts = np.cumsum([0, *(part.segment[-1] - part.segment[0] + 1 for part in parts)])
    segment = np.concatenate(
        [part.segment - part.segment[0] + first for part, first in zip(parts, firsts, strict=False)]
    )
    command, measured = (np.concatenate([getattr(part, name) for part in parts]) for name in ("command", "measured"))
    return replace(
        parts[-1],
        time_s=np.arange(len(segment), dtype=np.float64) * parts[-1].period_s,
        command=command,
        measured=measured,
        segment=segment,
    )
