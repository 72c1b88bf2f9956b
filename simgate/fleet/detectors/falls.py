"""The detector of a robot that tilts too far, or falls."""

import math
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

import numpy as np
from pydantic import Field

from simgate.fleet.detectors.base import Detector, Finding, Names, Positive, trace_around
from simgate.fleet.detectors.leaning import START_S, UPRIGHT_RAD, QuaternionOrder, tilt_signal
from simgate.fleet.detectors.response import running_median
from simgate.fleet.logs.attitude import AttitudeSensor, attitude_sensors
from simgate.fleet.logs.recording import Channel, RecordingWindow, Signal
from simgate.stats.signals import true_runs
from simgate.system.text import short_list
from simgate.workspace.registration import register_detector

_LONGEST_TOPPLE_S = 2.0
"""A body that takes longer to go from upright to its limit is being turned, and is not falling."""
_LONGEST_STUMBLE_S = 2.0
_LONGEST_COLLAPSE_S = 0.5
"""A robot that lies down on command takes longer."""
_LEAST_STANDING_HEIGHT_M = 0.1
_STANDING_SHARE = 0.85
_ROUTINE_LEAN_S = 3.0
_ROUTINE_LEAN_SHARE = 0.15
"""A sensor that leans part of the way for this long, and for this share of its log, is not on a standing body."""


@register_detector
class Fall(Detector):
    """Finds a body that leans too far, or whose height collapses. A lean that it soon recovers from is a `tilt`."""

    name = "fall"
    tilt_rad: float = Field(default=0.8, gt=UPRIGHT_RAD, lt=math.pi)
    """The least lean that counts."""
    fall_rad: Positive = 1.2
    """A lean this far is a fall, even if the robot is soon upright again."""
    height_share: float = Field(default=0.5, gt=0, lt=_STANDING_SHARE)
    """A sudden drop below this share of the standing height is a fall."""
    body: Names = ()
    """Patterns of the columns or topics that are on the robot's body, whatever they seem to be on."""
    quaternion: QuaternionOrder | None = None
    """The order of a quaternion whose items are only numbered."""

    def scan(self, stretch: RecordingWindow) -> Iterator[Finding]:
        channels = stretch.recording.channels
        sensors = [sensor for sensor in self._sensors(channels) if self._place(sensor, channels) in ("body", "unknown")]
        has_orientation = any(sensor.form != "height" for sensor in sensors)
        findings: list[Finding] = []
        for sensor in sensors:
            if sensor.form == "height":
                # A world's z also drops where the robot steps down, so it only stands in for an orientation.
                if "height" in sensor.parts or not has_orientation:
                    findings += self._collapses(stretch, stretch.signal(sensor.channel))
                continue
            tilt = tilt_signal(stretch, sensor, self.quaternion)
            if tilt:
                findings += self._leans(stretch, tilt, is_on_body=self._place(sensor, channels) == "body")

        falls = [finding for finding in findings if finding.type == "fall"]
        yield from falls
        for finding in findings:
            leads_to_fall = any(abs(fall.start_s - finding.start_s) <= 2 * _LONGEST_STUMBLE_S for fall in falls)
            if finding.type == "tilt" and not leads_to_fall:
                yield finding

    def notes(self, channels: Sequence[Channel]) -> list[str]:
        """Return a note on the orientations that are not watched, because they seem to be on a limb."""
        sensors = self._sensors(channels) if self.enabled else []
        names = [str(sensor.channel) for sensor in sensors if self._place(sensor, channels) in ("limb", "arm")]
        if not names:
            return []
        return [
            f"Not watched for falls, since it seems to be on a limb or a tool: {short_list(names, 3)}. "
            "If it is on the body, name it under `detectors.fall.body` in a mapping."
        ]

    def _sensors(self, channels: Sequence[Channel]) -> list[AttitudeSensor]:
        """Return the watched sensors. A quaternion of unknown order gives way to any other orientation beside it."""
        sensors = attitude_sensors(channel for channel in channels if self.watches(channel.name, channel.topic))
        plain_topics = {
            sensor.channel.topic
            for sensor in sensors
            if sensor.form != "height" and "0" not in sensor.parts and self._place(sensor, channels) != "limb"
        }
        return [sensor for sensor in sensors if "0" not in sensor.parts or sensor.channel.topic not in plain_topics]

    def _place(self, sensor: AttitudeSensor, channels: Sequence[Channel]) -> str:
        names = [name.lower() for part in sensor.parts.values() for name in (part.name, part.topic)]
        if any(fnmatchcase(name, pattern.lower()) for name in names for pattern in self.body):
            return "body"
        return sensor.place(channels)

    def _leans(self, stretch: RecordingWindow, tilt: Signal, is_on_body: bool) -> Iterator[Finding]:
        """Yield each time that the body leaves upright and passes the limit. Another sensor has to move as one does."""
        time_s = tilt.time_s
        is_leaning = tilt.values > UPRIGHT_RAD
        if not is_on_body and self._leans_routinely(tilt):
            return
        sessions = stretch.sessions(time_s)
        for first, last in zip(*true_runs(is_leaning), strict=True):
            if first == 0 or sessions[first - 1] != sessions[first]:
                continue  # It was never seen upright.
            session_end = np.searchsorted(sessions, sessions[first], "right") - 1
            lean = tilt.values[first : min(last, session_end) + 1]
            if lean.max() < self.tilt_rad:
                continue
            start_s = time_s[first + np.argmax(lean >= self.tilt_rad)]
            end_s = time_s[min(last, session_end)]
            if not is_on_body and start_s - time_s[first] > _LONGEST_TOPPLE_S:
                continue
            stays_down = last >= session_end or end_s - start_s > _LONGEST_STUMBLE_S
            was_reset = lean[-1] >= self.tilt_rad
            is_fall = stays_down or was_reset or lean.max() >= self.fall_rad
            text = (
                f"the robot {'fell' if is_fall else 'tilted and recovered'}: it leaned {math.degrees(lean.max()):.0f}° "
                f"from upright (limit {math.degrees(self.tilt_rad):.0f}°), by {tilt.channel}"
            )
            trace = trace_around(time_s, tilt.values, time_s[first], min(end_s, start_s + _LONGEST_STUMBLE_S))
            yield Finding("fall" if is_fall else "tilt", tilt.channel, start_s, end_s, text, trace=trace)

    def _leans_routinely(self, tilt: Signal) -> bool:
        period_s = np.median(np.diff(tilt.time_s))
        standing = tilt.values[tilt.values < self.tilt_rad]
        part_way = standing > UPRIGHT_RAD
        return bool(part_way.sum() * period_s > _ROUTINE_LEAN_S and part_way.mean() > _ROUTINE_LEAN_SHARE)

    def _collapses(self, stretch: RecordingWindow, height: Signal) -> Iterator[Finding]:
        """Yield each sudden drop from the standing height after which the body stays low."""
        time_s = height.time_s
        if not len(time_s):
            return
        values = running_median(height.values, 3)
        # A robot may start lying down, and may lie for most of the log after a fall.
        standing_m = max(np.median(values[time_s <= time_s[0] + START_S]), np.median(values))
        if standing_m < _LEAST_STANDING_HEIGHT_M:
            return
        sessions = stretch.sessions(time_s)
        for first, last in zip(*true_runs(values < self.height_share * standing_m), strict=True):
            recent = slice(np.searchsorted(time_s, time_s[first] - _LONGEST_COLLAPSE_S), first)
            just_stood = (values[recent] > _STANDING_SHARE * standing_m) & (sessions[recent] == sessions[first])
            session_end = np.searchsorted(sessions, sessions[first], "right") - 1
            stays_low = last >= session_end or time_s[last] - time_s[first] > _LONGEST_COLLAPSE_S
            has_no_estimate = not values[first : last + 1].any()
            if just_stood.any() and stays_low and not has_no_estimate:
                lowest_m = values[first : last + 1].min()
                text = f"the robot fell: {height.channel} dropped from {standing_m:.3g} to {lowest_m:.3g}"
                trace = trace_around(time_s, values, time_s[recent.start], time_s[first])
                yield Finding("fall", height.channel, time_s[first], time_s[min(last, session_end)], text, trace=trace)
