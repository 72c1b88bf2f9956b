"""A log and its candidate causes as they travel to the task's interpreter, and the diagnosis as it travels back.

Both are JSON that passes only between processes of one build of simgate, and is never stored.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simgate.arrays import Floats
from simgate.diagnosis.findings import Departure, FittedCause, LogDiagnosis, ReplayedSignal
from simgate.faults.base import FaultDraw
from simgate.tasks.source import TaskSource


@dataclass(frozen=True)
class RobotLog:
    """What a policy saw and sent, with a row for each control tick."""

    observations: Mapping[str, Floats]
    """The observations that were logged, each (ticks, width)."""
    actions: Floats
    """(ticks, action size): what the policy sent after it had seen that tick's observations."""
    is_whole: bool
    """Whether its first tick is the episode's first."""


@dataclass(frozen=True)
class Candidate:
    """A fault on a target that may have caused an incident."""

    name: str
    """Such as "weak_gain on left_knee"."""
    fault: str
    target: str
    ranges: Mapping[str, Sequence[float]]
    """The lowest and the highest plausible value of each quantity. The first is the fault's strength."""
    higher_is_harsher: bool

    def strength_at(self, severity: float) -> float:
        """Return the strength that lies a share of the way from its mildest plausible value to its harshest."""
        low, high = next(iter(self.ranges.values()))
        return value_between(low, high, severity if self.higher_is_harsher else 1 - severity)

    def severity_of(self, strength: float) -> float:
        """Return the inverse of `strength_at`. It is below 0 for a strength that is too mild to be plausible."""
        low, high = next(iter(self.ranges.values()))
        if low == high:
            return 1.0
        if low * high > 0:
            share = math.log(max(strength / low, 1e-12)) / math.log(high / low)
        else:
            share = (strength - low) / (high - low)
        return share if self.higher_is_harsher else 1 - share


def value_between(low: float, high: float, share: float) -> float:
    """Return the value at a share of a range, which is on a log scale if its ends have the same sign."""
    if low * high > 0:
        return float(low * (high / low) ** share)
    return low + share * (high - low)


@dataclass(frozen=True)
class ReplayRequest:
    """All that a worker needs to diagnose one log."""

    task: TaskSource
    log: RobotLog
    candidates: Sequence[Candidate]

    @classmethod
    def decode(cls, data: bytes) -> "ReplayRequest":
        """Read what `encode` returned for a request."""
        fields = json.loads(data)
        log = fields["log"]
        observations = {name: np.array(values) for name, values in log["observations"].items()}
        return cls(
            TaskSource(**fields["task"]),
            RobotLog(observations, np.array(log["actions"]), log["is_whole"]),
            [Candidate(**candidate) for candidate in fields["candidates"]],
        )


def encode(message: object) -> str:
    """Return a request or an answer as one line of JSON."""
    return json.dumps(message, default=lambda value: value.tolist() if hasattr(value, "tolist") else vars(value))


def decode_diagnosis(fields: dict[str, Any]) -> LogDiagnosis:
    """Rebuild a diagnosis from the JSON that `encode` returned for it."""
    departure = fields["departure"]
    if departure:
        departure = Departure(departure["time_s"], tuple(departure["signals"]), tuple(departure["joints"]))
    rebuilt = {
        "best": fields["best"] and _decode_cause(fields["best"]),
        "rivals": tuple(map(_decode_cause, fields["rivals"])),
        "departure": departure,
        "signals": tuple(map(_decode_signal, fields["signals"])),
    }
    return LogDiagnosis(**(fields | rebuilt))


def _decode_cause(fields: dict[str, Any]) -> FittedCause:
    return FittedCause(fields["name"], tuple(FaultDraw(**fault) for fault in fields["faults"]), fields["misfit"])


def _decode_signal(fields: dict[str, Any]) -> ReplayedSignal:
    fitted = None if fields["fitted"] is None else np.array(fields["fitted"])
    return ReplayedSignal(fields["name"], np.array(fields["logged"]), np.array(fields["nominal"]), fitted)
