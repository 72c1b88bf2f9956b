"""Detectors of what the robot reported itself: its flags, and its log and diagnostic messages."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from simgate.fleet.detectors.base import Detector, Finding, Positive
from simgate.fleet.logs.recording import LogMessage, RecordingWindow, only_letters
from simgate.stats.signals import true_runs
from simgate.system.text import count
from simgate.workspace.registration import register_detector

_LEVELS = ("warning", "error", "fatal")
_MAX_QUOTED_TEXTS = 20


@register_detector
class Flags(Detector):
    """Finds each rising edge of a flag. A blank leaves a flag as it was."""

    name = "flags"
    merge_s: float = Field(default=0.0, ge=0)
    """A flag that rises again this soon is bouncing, and gives no new finding."""

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        for flag in self.watched(stretch, "flag"):
            after_overlap = np.searchsorted(flag.time_s, stretch.start_s)
            time_s = flag.time_s[after_overlap:]
            is_raised = flag.values[after_overlap:] > 0
            last_raised_s = -np.inf
            for first, last in zip(*true_runs(is_raised), strict=True):
                was_already_raised = first == 0 and stretch.flags_before.get(flag.channel)
                if not was_already_raised and time_s[first] - last_raised_s >= self.merge_s:
                    text = f"the flag {flag.channel} rose"
                    yield Finding(flag.channel.name, flag.channel, time_s[first], time_s[last], text)
                last_raised_s = time_s[last]


@register_detector
class Messages(Detector):
    """Finds bursts of log messages and diagnostics at `level` or above. A stale diagnostic is an error."""

    name = "messages"
    level: Literal["warning", "error", "fatal"] = "error"
    quiet_s: Positive = 5.0
    """A burst ends when its source has been quiet for this long."""

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        if stretch.end_s < np.inf:
            return  # The messages are all in memory, so the last stretch handles them all.
        open_bursts: dict[str, list[LogMessage]] = {}
        ends_s: dict[str, float] = {}
        for message in sorted(stretch.recording.log_messages, key=lambda message: message.start_s):
            source = message.source
            if _LEVELS.index(message.level) < _LEVELS.index(self.level) or not self.watches(source):
                continue
            if source in open_bursts and message.start_s - ends_s[source] > self.quiet_s:
                yield _burst_finding(open_bursts.pop(source))
            open_bursts.setdefault(source, []).append(message)
            ends_s[source] = max(message.end_s, ends_s.get(source, -np.inf))
        yield from map(_burst_finding, open_bursts.values())


def _burst_finding(burst: list[LogMessage]) -> Finding:
    first = burst[0]
    worst_level = max((message.level for message in burst), key=_LEVELS.index)
    how_many = count(sum(message.count for message in burst), f"{worst_level} message")
    quoted = " | ".join(_distinct_texts(burst)[:_MAX_QUOTED_TEXTS])
    end_s = max(message.end_s for message in burst)
    return Finding("log_error", None, first.start_s, end_s, f"{how_many} from {first.source}: {quoted}", row=first.row)


def _distinct_texts(burst: list[LogMessage]) -> list[str]:
    """Return the first text of each wording, in the order in which the wordings last appeared."""
    texts = {}
    for message in reversed(burst):
        for text in reversed(message.texts):
            texts[only_letters(text)] = text
    return list(reversed(texts.values()))
