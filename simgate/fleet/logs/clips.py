"""The seconds of a log that led up to an incident. They are kept with it, so that a simulator can be compared."""

import io
from dataclasses import dataclass

import numpy as np
import polars as pl

from simgate.arrays import Floats
from simgate.fleet.logs.recording import Recording, RecordingWindow

MOST_CLIPS = 50
"""For each robot in a log."""
LONGEST_S = 30.0
_SAMPLES, _SIGNALS = 1500, 100
_SCHEMA = pl.Schema(
    {"role": pl.String(), "name": pl.String(), "time_s": pl.List(pl.Float32), "values": pl.List(pl.Float32)}
)
_START = "start"


@dataclass(frozen=True)
class Clip:
    signals: dict[tuple[str, str], tuple[Floats, Floats]]
    """By role and name: times, which end at the incident's 0, and values."""
    start_s: float | None
    """When the episode began, where the log says."""

    @classmethod
    def decode(cls, data: bytes) -> "Clip":
        rows = pl.read_ipc(io.BytesIO(data)).iter_rows()
        signals = {(role, name): (np.array(time_s), np.array(values)) for role, name, time_s, values in rows}
        start = signals.pop((_START, ""), None)
        return cls(signals, float(start[0][0]) if start else None)


def cut_clip(recording: Recording, at_s: float, pause_s: float) -> bytes | None:
    """As an Arrow file. None where the log lacks what the policy saw or did, and the joints alone would mislead."""
    if not any(channel.role == "policy" for channel in recording.channels):
        return None
    stretch = RecordingWindow(recording, at_s - LONGEST_S, at_s + 1e-6, 0.0, pause_s, {})
    starts_s = stretch.resumes_s[(stretch.resumes_s > at_s - LONGEST_S) & (stretch.resumes_s <= at_s)]
    from_s = float(starts_s[-1]) if len(starts_s) else -np.inf
    rows: list[tuple[str, str, list[float], list[float]]] = []
    for role in ("policy", "position"):
        for signal in stretch.signals(role):
            kept = np.flatnonzero(signal.time_s >= from_s)
            if len(kept := kept[::-1][:: len(kept) // _SAMPLES + 1][::-1]) and len(rows) < _SIGNALS:
                rows.append((role, signal.channel.name, list(signal.time_s[kept] - at_s), list(signal.values[kept])))
    if not rows:
        return None
    if len(starts_s):
        rows.append((_START, "", [from_s - at_s], []))
    data = io.BytesIO()
    pl.DataFrame(rows, schema=_SCHEMA, orient="row").write_ipc(data, compression="zstd")
    return data.getvalue()
