"""What the robot said itself: its flags, and its log and diagnostic messages."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from simgate.fleet.detectors.base import Detector, Finding, Positive
from simgate.fleet.logs.recording import LogMessage, RecordingWindow
from simgate.stats.series import runs
from simgate.system.text import count
from simgate.workspace.registration import register_detector

LEVELS = ("warning", "error", "fatal")


@register_detector
class Flags(Detector):
    """Each rising edge of a flag. A blank leaves a flag as it was."""

    name = "flags"
    merge_s: float = Field(default=0.0, ge=0)
    """A flag that rises again this soon is bouncing."""

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        for flag in self.watched(stretch, "flag"):
            first = np.searchsorted(flag.time_s, stretch.start_s)
            time_s, last_s = flag.time_s[first:], -np.inf
            for start, end in zip(*runs(flag.values[first:] > 0), strict=True):
                rose = start > 0 or not stretch.flags_before.get(flag.channel)
                if rose and time_s[start] - last_s >= self.merge_s:
                    text = f"the flag {flag.channel} rose"
                    yield Finding(flag.channel.name, flag.channel, time_s[start], time_s[end], text)
                last_s = time_s[end]


@register_detector
class Messages(Detector):
    """Log messages and diagnostics at a level or above. A stale diagnostic is an error."""

    name = "messages"
    level: Literal["warning", "error", "fatal"] = "error"
    quiet_s: Positive = 5.0
    """A burst ends when its source has been quiet for this long."""

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        if stretch.end_s < np.inf:
            return  # Messages are in memory, so the last stretch takes them all.
        bursts: dict[str, list[LogMessage]] = {}
        ends_s: dict[str, float] = {}
        for remark in sorted(stretch.recording.remarks, key=lambda remark: remark.start_s):
            if LEVELS.index(remark.level) >= LEVELS.index(self.level) and self.watches(remark.source):
                if remark.source in bursts and remark.start_s - ends_s[remark.source] > self.quiet_s:
                    yield _finding(bursts.pop(remark.source))
                bursts.setdefault(remark.source, []).append(remark)
                ends_s[remark.source] = max(remark.end_s, ends_s.get(remark.source, -np.inf))
        yield from map(_finding, bursts.values())


def _finding(burst: list[LogMessage]) -> Finding:
    first, level = burst[0], max((remark.level for remark in burst), key=LEVELS.index)
    texts = {"".join(filter(str.isalpha, text)): text for remark in burst[::-1] for text in remark.texts[::-1]}
    said = " | ".join(list(texts.values())[::-1][:20])
    text = f"{count(sum(remark.count for remark in burst), f'{level} message')} from {first.source}: {said}"
    return Finding("log_error", None, first.start_s, max(remark.end_s for remark in burst), text, row=first.row)
