"""What replaying one log shows about its cause."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from simgate.arrays import Floats
from simgate.faults.base import FaultDraw

LogFinding = Literal["fits", "ambiguous", "nothing_fits", "no_departure", "not_replayed"]
"""
- `fits`: one cause fits the log, and its rivals do not.
- `ambiguous`: a cause fits the log, and so does a rival.
- `nothing_fits`: the robot departs from the model, and no candidate cause explains how.
- `no_departure`: the robot moved as the model does, so any cause is one that a replay cannot see.
- `not_replayed`: the log or the task does not allow a replay.
"""


@dataclass(frozen=True)
class Departure:
    """When and where a robot first moved otherwise than its model does under the same actions."""

    time_s: float
    """Seconds from the start of the replayed log."""
    signals: tuple[str, ...]
    """The values that depart most, the worst first, such as `joint_velocities[14]`."""
    joints: tuple[str, ...]
    """The joints that those values measure. It is empty if they measure none."""


@dataclass(frozen=True)
class FittedCause:
    """A candidate cause, with the values at which it explains a log best."""

    name: str
    """The fault and its target, such as "weak_gain on left_knee"."""
    faults: tuple[FaultDraw, ...]
    """The fitted values, with the onset. There are several only if the cause has several targets or faults."""
    misfit: float
    """The replay's error under this cause, as a multiple of what it would be if this were the true cause."""


@dataclass(frozen=True)
class ReplayedSignal:
    """One logged value beside what the model predicts for it. Each array has one value for each tick."""

    name: str
    logged: Floats
    nominal: Floats
    """The prediction with no fault."""
    fitted: Floats | None
    """The prediction under the best cause, if there is one."""


@dataclass(frozen=True)
class LogDiagnosis:
    """The result of replaying one log under each candidate cause."""

    finding: LogFinding
    reason: str
    """The finding in whole sentences."""
    best: FittedCause | None = None
    """The cause that fits best. Under `nothing_fits` it is only the nearest miss."""
    rivals: tuple[FittedCause, ...] = ()
    """The other causes that fit as well, the best first."""
    ruled_out: Mapping[str, str] = field(default_factory=dict)
    """Why the log contradicts a candidate cause, by the cause's name. Such a cause reproduces nothing."""
    departure: Departure | None = None
    signals: tuple[ReplayedSignal, ...] = ()
    """The few values that show the departure best, to be drawn."""
    period_s: float = 0.0
    """The time between the ticks of `signals`."""
    parameters: Mapping[str, float] = field(default_factory=dict)
    """The task's parameters that the log shows to differ from their defaults, such as a commanded speed."""
