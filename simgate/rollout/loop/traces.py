"""What happened in an episode tick by tick, for a search or a replay."""

import ast
import functools
import io
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.rollout.loop.monitored_env import MonitoredEnv
from simgate.rollout.loop.monitors import Outcome
from simgate.system.hashing import derive_seed
from simgate.tasks.batched_env import Tick

Trace = dict[str, NDArray[Any]]
"""By signal, (ticks, ...). An observation's name stands for what the policy saw."""
Detail = Literal["", "signals", "all"]
"""`signals` is what a robot could log. `all` adds the truth and the images."""
SENT, TRUE = "action", "true."
APPLIED, EVENT_COUNTS, STATE, MEASURED = "@applied", "@events", "@state", "@measured."
METRIC = "@metric."
"""Marked, since a team's observation may well be named `state` or `goal`."""


@dataclass(frozen=True)
class TracedOutcome(Outcome):
    trace: Trace


@dataclass(frozen=True)
class PackedOutcome(Outcome):
    """With a trace that is only to be stored."""

    packed: bytes


@dataclass(frozen=True)
class TraceRetention:
    """Which episodes' traces are worth keeping: the failures, those with a violation, and a sample.

    They get all but the images, in single precision.
    """

    violation_limits: Mapping[str, float]
    sample: float

    def wants(self, seed: int, outcome: Outcome) -> bool:
        return not outcome.is_good(self.violation_limits) or derive_seed(seed, "trajectory") < self.sample * 2**63


class SignalBuffer:
    """Signals by slot and tick."""

    def __init__(self, batch: MonitoredEnv, packed: bool = False) -> None:
        """`packed` signals share one array of single precision, since a write for each would slow every rollout."""
        self._shape, self._packed = (len(batch.ticks), batch.spec.ticks + 1), packed
        self._blocks: dict[tuple[str, ...], _Block] = {}

    def note(self, slots: Ints, ticks: Ints, signals: Mapping[str, NDArray[Any]]) -> None:
        for names in [tuple(signals)] if self._packed and signals else [(name,) for name in signals]:
            if names not in self._blocks:
                kind = np.dtype(np.float32) if self._packed else signals[names[0]].dtype
                self._blocks[names] = _Block(self._shape, {name: signals[name] for name in names}, kind)
            self._blocks[names].write(slots, ticks, [signals[name] for name in names])

    def read(self, slot: int) -> Trace:
        return {name: values for block in self._blocks.values() for name, values in block.read(slot)}


class TraceRecorder:
    def __init__(self, batch: MonitoredEnv, detail: Detail | TraceRetention) -> None:
        self._batch, self._detail, self._recorder = (
            batch,
            detail,
            SignalBuffer(batch, isinstance(detail, TraceRetention)),
        )

    def judged(self, slots: Ints, now: Tick, over: Bools) -> None:
        signals = {EVENT_COUNTS: self._batch.monitors.events(slots)}
        if self._detail != "signals":
            signals |= {TRUE + name: (now.truth or now.observations)[name] for name in self._batch.spec.observations}
            signals |= {MEASURED + name: values for name, values in now.measurements.stored().items()}
            signals |= {METRIC + name: values for name, values in now.metrics.items()}
            signals |= {f"@{name}": values for name, values in now.loads().items()}
            signals[STATE] = now.state
        self._recorder.note(slots, self._batch.ticks[slots], signals)

    def sensed(self, slots: Ints, seen: Observations) -> None:
        kept = {name: values for name, values in seen.items() if values.ndim < 3 or self._detail == "all"}
        self._recorder.note(slots, self._batch.ticks[slots], kept)

    def acted(self, slots: Ints, ticks: Ints, sent: Floats, applied: Floats, labels: Floats) -> None:
        self._recorder.note(slots, ticks, {SENT: sent, APPLIED: applied})

    def attach(self, slot: int, seed: int, outcome: Outcome) -> Outcome:
        if isinstance(self._detail, TraceRetention) and not self._detail.wants(seed, outcome):
            return outcome
        return TracedOutcome(**vars(outcome), trace=self._recorder.read(slot))


class _Block:
    """Signals side by side, for each slot and tick."""

    def __init__(self, shape: tuple[int, int], signals: Trace, kind: np.dtype[Any]) -> None:
        self._shapes = {name: values.shape[1:] for name, values in signals.items()}
        self._ends = list(accumulate(map(math.prod, self._shapes.values())))
        self._values, self._lengths = np.zeros((*shape, self._ends[-1]), kind), np.zeros(shape[0], dtype=np.intp)

    def write(self, slots: Ints, ticks: Ints, signals: Sequence[NDArray[Any]]) -> None:
        rows = np.concatenate([values.reshape(len(slots), -1) for values in signals], axis=1)
        with np.errstate(over="ignore"):  # A diverged slot holds what single precision cannot.
            self._values[slots, ticks], self._lengths[slots] = rows, ticks + 1

    def read(self, slot: int) -> Iterator[tuple[str, NDArray[Any]]]:
        rows, start = self._values[slot, : self._lengths[slot]].copy(), 0
        for (name, shape), end in zip(self._shapes.items(), self._ends, strict=True):
            yield name, rows[:, start:end].reshape(len(rows), *shape)
            start = end


def pack(trace: Trace) -> bytes:
    """As a NumPy file of one structured value, with a field for each signal."""
    kind, data = [(name, values.dtype, values.shape) for name, values in trace.items()], io.BytesIO()
    np.save(data, np.array(tuple(trace.values()), kind), allow_pickle=False)
    return data.getvalue()


def unpack(data: bytes) -> Trace:
    """The header is a line of Python, after 10 bytes in the format's first version and 12 in the later ones."""
    first, encoding = 10 if data[6:7] == b"\x01" else 12, "utf-8" if data[6:7] == b"\x03" else "latin1"
    after = data.index(b"\n", first) + 1
    found = np.frombuffer(bytearray(memoryview(data)[after:]), _kind_of(data[first:after].decode(encoding))).reshape(())
    return {name: found[name] for name in found.dtype.names or ()}


@functools.lru_cache(1024)
def _kind_of(header: str) -> np.dtype[Any]:
    """`numpy.load` spends most of its time on this, and episodes of one length share it."""
    try:
        return np.lib.format.descr_to_dtype(ast.literal_eval(header)["descr"])
    except (SyntaxError, KeyError, TypeError) as error:
        raise ValueError("the header is damaged") from error
