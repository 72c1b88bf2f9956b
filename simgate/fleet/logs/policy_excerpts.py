"""Pick a few seconds of what a policy saw and sent, for identification to replay in its task's model."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from simgate.fleet.logs.recording import RecordingWindow

EXCERPT_S = 4.0
_SHORTEST_S = 1.5
_SCORED_SIGNALS = 8
_USUAL_QUANTILE = 0.75
"""A larger change counts as only this large, so that a fall does not pass for lively motion."""
_START_BONUS = 2.0
"""A replay does best from an episode's start, where it knows the whole scene. So that is worth this much more."""


@dataclass(frozen=True)
class PolicyExcerpt:
    """A clip of one robot's policy at work, and where it came from."""

    clip: bytes
    robot: str | None = None
    task: str | None = None
    origin: str = "real"
    time: datetime | None = None
    sources: tuple[str, ...] = ()


def later_of(known: PolicyExcerpt | None, new: PolicyExcerpt) -> PolicyExcerpt:
    """Return the new excerpt, unless the known one is dated later."""
    return known if known and known.time and new.time and known.time > new.time else new


@dataclass(frozen=True)
class LivelySpan:
    """Some seconds of a recording in which its policy acts."""

    start_s: float
    end_s: float
    activity: float


def lively_spans(stretch: RecordingWindow) -> Iterator[LivelySpan]:
    """Yield the span of a stretch in which the actions change most, if they change at all."""
    actions = [
        channel for channel in stretch.recording.channels if channel.role == "policy" and "action" in channel.name
    ]
    signals = [stretch.signal(channel) for channel in actions[-_SCORED_SIGNALS:]]
    signals = [signal for signal in signals if len(signal.values) > 1]
    if not signals:
        return
    time_s = signals[0].time_s
    changes = np.zeros(len(time_s))
    for signal in signals:
        steps = np.abs(np.diff(np.interp(time_s, signal.time_s, signal.values), prepend=signal.values[0]))
        if steps.any():
            changes += np.minimum(steps, np.quantile(steps[steps > 0], _USUAL_QUANTILE))

    sessions = stretch.sessions(time_s)
    span_in_session = (time_s - time_s[np.searchsorted(sessions, sessions)]) // EXCERPT_S
    is_first = (np.diff(sessions, prepend=-1) != 0) | (np.diff(span_in_session, prepend=-1) != 0)
    firsts = np.flatnonzero(is_first)
    lasts = np.append(firsts[1:], len(time_s)) - 1
    activities = np.add.reduceat(changes, firsts) * np.where(span_in_session[firsts] == 0, _START_BONUS, 1.0)
    activities[time_s[lasts] - time_s[firsts] < _SHORTEST_S] = 0.0
    best = int(activities.argmax())
    if activities[best]:
        yield LivelySpan(float(time_s[firsts[best]]), float(time_s[lasts[best]]), float(activities[best]))
