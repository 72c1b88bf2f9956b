"""The seconds of a log that led up to an incident. They are stored with it, to be compared with simulated episodes."""

import io
from dataclasses import dataclass

import numpy as np
import polars as pl

from simgate.arrays import Floats, Ints
from simgate.fleet.logs.recording import Recording, RecordingWindow

MAX_CLIPS = 50
"""The most clips that are stored for one robot in one log."""
_LONGEST_S = 30.0
_MAX_SAMPLES = 1500
_MAX_SIGNALS = 1000
_SCHEMA = pl.Schema(
    {"role": pl.String(), "name": pl.String(), "time_s": pl.List(pl.Float32), "values": pl.List(pl.Float32)}
)
_START_ROLE = "start"
"""The role of an extra row, whose only time is the episode's start."""


@dataclass(frozen=True)
class Clip:
    """The policy's signals and the joint positions before an incident. Times are negative, and the incident is at 0."""

    signals: dict[tuple[str, str], tuple[Floats, Floats]]
    """The times and the values of each signal, by its role and name."""
    start_s: float | None
    """When the episode began, if the log says."""

    @classmethod
    def decode(cls, data: bytes) -> "Clip":
        """Read a clip from the bytes that `cut_clip` returned."""
        signals = {}
        for role, name, time_s, values in pl.read_ipc(io.BytesIO(data)).iter_rows():
            signals[role, name] = (np.array(time_s), np.array(values))
        if (_START_ROLE, "") not in signals:
            return cls(signals, start_s=None)
        start_times_s, _ = signals.pop((_START_ROLE, ""))
        return cls(signals, start_s=float(start_times_s[0]))


def cut_clip(recording: Recording, at_s: float, pause_s: float, longest_s: float = _LONGEST_S) -> bytes | None:
    """Return the clip that ends at `at_s`, as an Arrow file. It reaches back no further than its episode's start.

    Return None if the log lacks what the policy saw or did, because the joints alone would mislead.
    """
    if not any(channel.role == "policy" for channel in recording.channels):
        return None
    earliest_s = at_s - longest_s
    stretch = RecordingWindow(recording, earliest_s, at_s + 1e-6, overlap_s=0.0, pause_s=pause_s, flags_before={})
    resumes_s = stretch.resume_times_s
    starts_s = resumes_s[(resumes_s > earliest_s) & (resumes_s <= at_s)]
    from_s = float(starts_s[-1]) if len(starts_s) else -np.inf

    rows: list[tuple[str, str, list[float], list[float]]] = []
    for role in ("policy", "position"):
        for signal in stretch.signals(role):
            samples = _thin_from_end(np.flatnonzero(signal.time_s >= from_s))
            if len(samples) and len(rows) < _MAX_SIGNALS:
                time_s = signal.time_s[samples] - at_s
                rows.append((role, signal.channel.name, list(time_s), list(signal.values[samples])))
    if not rows:
        return None
    if len(starts_s):
        rows.append((_START_ROLE, "", [from_s - at_s], []))
    data = io.BytesIO()
    pl.DataFrame(rows, schema=_SCHEMA, orient="row").write_ipc(data, compression="zstd")
    return data.getvalue()


def _thin_from_end(samples: Ints) -> Ints:
    """Return at most _MAX_SAMPLES evenly spaced samples, the last one among them."""
    stride = len(samples) // _MAX_SAMPLES + 1
    return samples[::-stride][::-1]
