"""Record what happened in an episode tick by tick, for a search or a replay."""

import ast
import functools
import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from simgate.arrays import Bools, Floats, Ints, Observations
from simgate.rollout.loop.buffers import DeferredBuffer, SignalBuffer, Trace, WaveBuffer, make_buffer
from simgate.rollout.loop.monitored_env import MonitoredEnv
from simgate.rollout.loop.monitors import Outcome
from simgate.system.devices import Slots
from simgate.system.hashing import derive_seed
from simgate.tasks.batched_env import Tick
from simgate.tasks.spec import TaskSpec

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
_MAX_RETAINED_BYTES = 2**30
"""Roughly the most memory that a wave's traces take, when they are recorded only in case they are worth storing."""
_MAX_DEFERRED_TICKS = 5000
"""A deferred tick takes some kilobytes."""
_OTHER_COLUMNS = 200
"""About how wide a trace is besides its observations and actions: the state of a legged robot, and the monitors."""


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

    def __init__(self, env: MonitoredEnv, recording: TraceLevel | TraceRetention, may_defer: bool = False) -> None:
        """With `may_defer`, neither the engine nor a policy writes into an array that has been recorded."""
        self._env = env
        self._recording = recording
        self._buffer: DeferredBuffer | SignalBuffer | WaveBuffer
        if isinstance(recording, TraceRetention) and may_defer and env.spec.ticks <= _MAX_DEFERRED_TICKS:
            self._buffer = DeferredBuffer(env)
        elif isinstance(recording, TraceRetention):
            self._buffer = make_buffer(env, packed=True, max_slots=_affordable_slots(env.spec))
        else:
            self._buffer = make_buffer(env)

    def start_wave(self) -> None:
        """Forget the last wave."""
        self._buffer.clear()

    def record_truth(self, slots: Slots, now: Tick, over: Bools) -> None:
        """Record the monitors' event counts and, unless only a robot's signals are asked for, the ground truth."""
        recorded_slots = slice(self._buffer.slot_count) if isinstance(slots, slice) else slots
        signals = {EVENT_COUNTS: self._env.monitors.event_counts(recorded_slots)}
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
            signals.update(now.body_poses(self._buffer.slot_count))
        self._buffer.write(slots, self._env.ticks[slots], signals)

    def record_observations(self, slots: Slots, sensed: Observations) -> None:
        """Record what the policy gets at this tick. Images, which have more than two axes, are recorded for `all`."""
        if self._recording != "all":
            sensed = {name: values for name, values in sensed.items() if values.ndim < 3}
        self._buffer.write(slots, self._env.ticks[slots], sensed)

    def record_actions(self, slots: Slots, ticks: Ints, sent: Floats, applied: Floats, labels: Floats) -> None:
        """Record the action that the policy sent, and the one that reached the robot."""
        self._buffer.write(slots, ticks, {SENT: sent, APPLIED: applied})

    def attach_traces(self, outcomes: Mapping[int, Outcome], seeds: Mapping[int, int]) -> dict[int, Outcome]:
        """Return the outcomes, by slot, each with its trace if that is to be retained."""
        recording = self._recording
        ticks_by_slot = {
            slot: round(outcome.duration_s / self._env.spec.period_s)
            for slot, outcome in outcomes.items()
            if not isinstance(recording, TraceRetention) or recording.retains(seeds[slot], outcome)
        }
        with_traces = dict(outcomes)
        for slot, trace in self._buffer.read(ticks_by_slot).items():
            with_traces[slot] = TracedOutcome(**vars(outcomes[slot]), trace=trace)
        return with_traces


def _affordable_slots(spec: TaskSpec) -> int:
    """Return how many slots of a wave can be traced within `_MAX_RETAINED_BYTES`."""
    columns = 2 * sum(spec.observations.values()) + 4 * spec.actions.size + _OTHER_COLUMNS
    return max(_MAX_RETAINED_BYTES // (4 * columns * spec.ticks), 1)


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
