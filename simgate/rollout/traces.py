"""What happened in an episode tick by tick, for a search or a replay."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Ints
from simgate.hashing import derive_seed
from simgate.rollout.monitors import Outcome

Trace = dict[str, NDArray[Any]]
"""By signal, (ticks, ...). An observation's name stands for what the policy saw."""
Detail = Literal["", "signals", "kept", "all"]
"""`signals` is what a robot could log. `kept` adds the truth, in single precision, and `all` the images too."""
SENT, TRUE = "action", "true."
APPLIED, EVENT_COUNTS, STATE, MEASURED = "@applied", "@events", "@state", "@measured."
"""Marked, since a team's observation may well be named `state` or `goal`."""


@dataclass(frozen=True)
class Traced(Outcome):
    trace: Trace


@dataclass(frozen=True)
class Keep:
    """Which episodes' traces are worth keeping: the failures, those with a violation, and a sample."""

    violation_limits: Mapping[str, float]
    sample: float

    def wants(self, seed: int, outcome: Mapping[str, Any]) -> bool:
        violation = any(outcome[name] > most for name, most in self.violation_limits.items())
        return violation or not outcome["success"] or derive_seed(seed, "trajectory") < self.sample * 2**63


class Recorder:
    def __init__(self, size: int, ticks: int, detail: Detail) -> None:
        self._shape, self.detail = (size, ticks + 1), detail
        self._signals: Trace = {}
        self._lengths: dict[str, Ints] = {}

    @np.errstate(over="ignore")  # A diverged slot holds what single precision cannot.
    def note(self, slots: Ints, ticks: Ints, signals: Mapping[str, NDArray[Any]]) -> None:
        for name, values in signals.items():
            if values.ndim < 3 or self.detail == "all":
                if name not in self._signals:
                    kind = np.float32 if self.detail == "kept" and values.dtype == np.float64 else values.dtype
                    self._signals[name] = np.zeros((*self._shape, *values.shape[1:]), kind)
                    self._lengths[name] = np.zeros(self._shape[0], dtype=np.intp)
                self._signals[name][slots, ticks], self._lengths[name][slots] = values, ticks + 1

    def attach(self, slot: int, outcome: Outcome) -> Traced:
        trace = {name: values[slot, : self._lengths[name][slot]].copy() for name, values in self._signals.items()}
        return Traced(**vars(outcome), trace=trace)


def encode(trace: Trace) -> str:
    return json.dumps(
        {name: [a.dtype.str, a.shape, base64.b64encode(a.tobytes()).decode()] for name, a in trace.items()}
    )


def decode(text: str) -> Trace:
    found = json.loads(text).items()
    return {name: np.frombuffer(base64.b64decode(data), kind).reshape(shape) for name, (kind, shape, data) in found}
