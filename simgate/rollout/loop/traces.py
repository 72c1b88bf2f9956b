"""Record what happened in an episode tick by tick, for a search or a replay."""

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
"""An array of shape (ticks, ...) for each signal. Under an observation's name is what the policy got."""

TraceLevel = Literal["", "signals", "all"]
"""How much to trace. `signals` is what a robot could log, and `all` adds the ground truth and the images."""

# The names, and prefixes of names, of a trace's other signals. The @ keeps them apart from a workspace task's
# observations, which may well be named `state` or `goal`.
SENT = "action"
APPLIED = "@applied"
EVENT_COUNTS = "@events"
STATE = "@state"
TRUE_PREFIX = "true."
MEASURED_PREFIX = "@measured."
METRIC_PREFIX = "@metric."

_SEED_RANGE = 2**63


@dataclass(frozen=True)
class TracedOutcome(Outcome):
    """An outcome with the episode's trace."""

    trace: Trace


@dataclass(frozen=True)
class PackedOutcome(Outcome):
    """An outcome whose trace is only to be stored, and so stays as `pack` wrote it."""

    packed: bytes


@dataclass(frozen=True)
class TraceRetention:
    """Asks for the traces that are worth storing: of failures, of episodes with a violation, and of a sample.

    These traces have every signal but the images, in single precision.
    """

    violation_limits: Mapping[str, float]
    sample: float
    """The fraction of the good episodes whose traces are retained."""

    def retains(self, seed: int, outcome: Outcome) -> bool:
        """Return whether this episode's trace is worth storing."""
        if not outcome.is_good(self.violation_limits):
            return True
        return derive_seed(seed, "trajectory") < self.sample * _SEED_RANGE


class TraceRecorder:
    """Records each tick of each slot, and attaches the trace to the episode's outcome."""

    def __init__(self, env: MonitoredEnv, recording: TraceLevel | TraceRetention) -> None:
        self._env = env
        self._recording = recording
        self._buffer = SignalBuffer(env, packed=isinstance(recording, TraceRetention))

    def record_truth(self, slots: Ints, now: Tick, over: Bools) -> None:
        """Record the monitors' event counts and, unless only a robot's signals are asked for, the ground truth."""
        signals = {EVENT_COUNTS: self._env.monitors.event_counts(slots)}
        if self._recording != "signals":
            truth = now.truth or now.observations
            for name in self._env.spec.observations:
                signals[TRUE_PREFIX + name] = truth[name]
            for name, values in now.measurements.stored().items():
                signals[MEASURED_PREFIX + name] = values
            for name, values in now.metrics.items():
                signals[METRIC_PREFIX + name] = values
            for name, values in now.loads().items():
                signals[f"@{name}"] = values
            signals[STATE] = now.state
        self._buffer.write(slots, self._env.ticks[slots], signals)

    def record_observations(self, slots: Ints, sensed: Observations) -> None:
        """Record what the policy gets at this tick. Images, which have more than two axes, are recorded for `all`."""
        if self._recording != "all":
            sensed = {name: values for name, values in sensed.items() if values.ndim < 3}
        self._buffer.write(slots, self._env.ticks[slots], sensed)

    def record_actions(self, slots: Ints, ticks: Ints, sent: Floats, applied: Floats, labels: Floats) -> None:
        """Record the action that the policy sent, and the one that reached the robot."""
        self._buffer.write(slots, ticks, {SENT: sent, APPLIED: applied})

    def attach_trace(self, slot: int, seed: int, outcome: Outcome) -> Outcome:
        """Return the outcome with its trace, or as it is if the trace is not to be retained."""
        if isinstance(self._recording, TraceRetention) and not self._recording.retains(seed, outcome):
            return outcome
        return TracedOutcome(**vars(outcome), trace=self._buffer.read(slot))


class SignalBuffer:
    """The values of some signals, for each slot and each tick of its episode.

    With `packed`, signals that are written together share one array of single precision, because a separate write for
    each would slow every rollout. Otherwise each signal has an array of its own type.
    """

    def __init__(self, env: MonitoredEnv, packed: bool = False) -> None:
        self._slot_count = len(env.ticks)
        self._tick_count = env.spec.ticks + 1
        self._packed = packed
        self._blocks: dict[tuple[str, ...], _Block] = {}

    def write(self, slots: Ints, ticks: Ints, signals: Mapping[str, NDArray[Any]]) -> None:
        """Store one tick of the signals, each of shape (slots, ...)."""
        groups = [tuple(signals)] if self._packed and signals else [(name,) for name in signals]
        for names in groups:
            if names not in self._blocks:
                shapes = {name: signals[name].shape[1:] for name in names}
                dtype = np.dtype(np.float32) if self._packed else signals[names[0]].dtype
                self._blocks[names] = _Block(self._slot_count, self._tick_count, shapes, dtype)
            self._blocks[names].write(slots, ticks, [signals[name] for name in names])

    def read(self, slot: int) -> Trace:
        """Return a copy of each of the slot's signals, up to the tick that was last written."""
        trace: Trace = {}
        for block in self._blocks.values():
            trace.update(block.read(slot))
        return trace


class _Block:
    """Some signals, flattened and side by side in one array of shape (slots, ticks, columns)."""

    def __init__(
        self, slot_count: int, tick_count: int, shapes: Mapping[str, tuple[int, ...]], dtype: np.dtype[Any]
    ) -> None:
        self._shapes = shapes
        self._end_columns = list(accumulate(math.prod(shape) for shape in shapes.values()))
        self._values = np.zeros((slot_count, tick_count, self._end_columns[-1]), dtype)
        self._lengths = np.zeros(slot_count, dtype=np.intp)

    def write(self, slots: Ints, ticks: Ints, signals: Sequence[NDArray[Any]]) -> None:
        rows = np.concatenate([values.reshape(len(slots), -1) for values in signals], axis=1)
        with np.errstate(over="ignore"):  # A diverged slot has values that are too large for single precision.
            self._values[slots, ticks] = rows
        self._lengths[slots] = ticks + 1

    def read(self, slot: int) -> Iterator[tuple[str, NDArray[Any]]]:
        rows = self._values[slot, : self._lengths[slot]].copy()
        start = 0
        for (name, shape), end in zip(self._shapes.items(), self._end_columns, strict=True):
            yield name, rows[:, start:end].reshape(len(rows), *shape)
            start = end


def pack(trace: Trace) -> bytes:
    """Return the trace as a NumPy file of one structured value, with a field for each signal."""
    fields = [(name, values.dtype, values.shape) for name, values in trace.items()]
    file = io.BytesIO()
    np.save(file, np.array(tuple(trace.values()), fields), allow_pickle=False)
    return file.getvalue()


def unpack(data: bytes) -> Trace:
    """Read what `pack` wrote. This does the work of `numpy.load`, but parses each distinct header only once."""
    # The header is one line of Python. It starts at byte 10 in the format's first version, and at 12 in later ones.
    major_version = data[6:7]
    header_start = 10 if major_version == b"\x01" else 12
    header_end = data.index(b"\n", header_start) + 1
    encoding = "utf-8" if major_version == b"\x03" else "latin1"
    dtype = _parse_header(data[header_start:header_end].decode(encoding))

    body = bytearray(memoryview(data)[header_end:])
    record = np.frombuffer(body, dtype).reshape(())
    return {name: record[name] for name in record.dtype.names or ()}


@functools.lru_cache(1024)
def _parse_header(header: str) -> np.dtype[Any]:
    """Return a NumPy file's dtype. `numpy.load` spends most of its time here, and episodes of one length share it."""
    try:
        return np.lib.format.descr_to_dtype(ast.literal_eval(header)["descr"])
    except (SyntaxError, KeyError, TypeError) as error:
        raise ValueError("the header is damaged") from error
