"""Run the detectors over a recording, and group their findings into bursts. Each burst becomes one incident."""

import bisect
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.errors import InputError, describe_error, exits_as_errors
from simgate.fleet import limits
from simgate.fleet.detectors.base import Detector, Finding
from simgate.fleet.detectors.catalogue import Detectors
from simgate.fleet.logs.recording import TOLERANCE_S, Channel, RecordingWindow, Signal

_REACH_S = 10.0
"""A long finding absorbs others only this far from its start, so that it cannot hide the next event."""
_RECENT_BURSTS = 4
"""A chain of findings can join any of this many bursts before it."""
_RECENT_FINDINGS = 50
"""A finding can continue any of this many findings at the end of a chain."""
_PRIORITY = list(Detectors.model_fields)


class Detection(NamedTuple):
    """A finding, with the name of the detector that made it."""

    detector: str
    finding: Finding


@dataclass
class Burst:
    """Findings that are close enough in time to be one incident."""

    detections: list[Detection]
    """The first names the incident."""
    start_s: float
    end_s: float
    measures: dict[str, float] = field(default_factory=dict)
    """The largest value of each measure among the findings."""


def run_detectors(
    stretch: RecordingWindow, detectors: Detectors, plugins: Mapping[str, type[Detector]]
) -> list[Detection]:
    """Run every enabled detector on a stretch. Each finding gets its row, its pose, and what the log measured then."""
    detections: list[Detection] = []
    for name, detector in detectors.enabled(plugins):
        for finding in _run_detector(detector, stretch, is_plugin=name in plugins):
            detections.append(Detection(name, finding))
        limits.check(len(detections), limits.FINDINGS, "findings", f"Does `detectors.{name}` in its mapping suit it?")
    if not detections:
        return []

    findings = [detection.finding for detection in detections]
    starts_s = np.array([finding.start_s for finding in findings])
    rows = _rows_of(findings, stretch, starts_s)
    measures = _measures_at(stretch, starts_s)
    positions = [] if stretch.recording.robot else _positions_at(stretch, starts_s)
    completed = []
    for index, (name, finding) in enumerate(detections):
        logged = {key: values[index] for key, values in measures.items() if np.isfinite(values[index])}
        pose = tuple(sorted(f"{joint[index]:.4g}" for joint in positions))
        finding = replace(finding, row=int(rows[index]), pose=pose, measures={**logged, **finding.measures})
        completed.append(Detection(name, finding))
    return completed


def group_into_bursts(detections: list[Detection], burst_s: float) -> list[Burst]:
    """Group findings into bursts, and return those in time order.

    The detectors take turns in order of priority, with the plug-ins last. A detector's findings are chained together.
    A chain that starts within `burst_s` of an earlier detector's burst joins it, and any other is a new burst. Each
    rise of a flag, and each drift, is a burst of its own. A fall or a tilt joins only the flag of a fall, so that it
    neither hides its cause nor is hidden by it.
    """
    bursts: list[Burst] = []
    names = _PRIORITY + [detection.detector for detection in detections]
    for name in dict.fromkeys(names):
        earlier_bursts = sorted(bursts, key=lambda burst: burst.start_s)
        for chain in _chain_findings(detections, name, burst_s):
            if name == "fall":
                nearest = _flag_of_fall(earlier_bursts, chain, burst_s)
            else:
                nearest = _nearest_burst(earlier_bursts, chain.start_s, burst_s)
            if nearest and name != "drift":
                nearest.detections += chain.detections
            else:
                bursts.append(chain)
    for burst in bursts:
        for _, finding in burst.detections:
            for key, value in finding.measures.items():
                burst.measures[key] = max(value, burst.measures.get(key, value))
    return sorted(bursts, key=lambda burst: burst.start_s)


def _run_detector(detector: Detector, stretch: RecordingWindow, is_plugin: bool) -> list[Finding]:
    """Run one detector. A plug-in that fails refuses the file, since what it would have found is unknown."""
    try:
        with exits_as_errors():
            findings = list(islice(detector.scan(stretch), limits.FINDINGS + 1))
        if not all(isinstance(finding, Finding) for finding in findings):
            raise TypeError("it yielded something that is no Finding")
    except Exception as error:
        if not is_plugin:
            raise
        raise InputError(f"the detector {detector.name} failed: {describe_error(error)}.") from error
    return findings


def _rows_of(findings: list[Finding], stretch: RecordingWindow, starts_s: Floats) -> Ints:
    """Return the row at which each finding starts. One with no channel keeps the row that it has."""
    indices_by_channel: dict[Channel, list[int]] = defaultdict(list)
    for index, finding in enumerate(findings):
        if finding.channel:
            indices_by_channel[finding.channel].append(index)
    rows = np.array([finding.row for finding in findings])
    for channel, indices in indices_by_channel.items():
        rows[indices] = stretch.rows_at(channel, starts_s[indices])
    return rows


def _measures_at(stretch: RecordingWindow, times_s: Floats) -> dict[str, Floats]:
    """Return the size of each logged measure, and the fastest joint's speed, at these times. NaN means unknown."""
    measures: dict[str, Floats] = {}
    for signal in stretch.signals("measure", "velocity"):
        latest = _latest_samples(signal, times_s)
        # Take the larger of that sample and the one before, since the robot may have stopped by the time it reports.
        last_two = np.maximum([latest, latest - 1], 0)
        size = np.abs(signal.values[last_two]).max(axis=0)
        name = signal.channel.name if signal.channel.role == "measure" else "speed_rad_s"
        measures[name] = np.fmax(measures.get(name, np.nan), np.where(latest >= 0, size, np.nan))
    return measures


def _positions_at(stretch: RecordingWindow, times_s: Floats) -> list[Floats]:
    """Return each joint's positions at these times."""
    return [joint.values[np.maximum(_latest_samples(joint, times_s), 0)] for joint in stretch.signals("position")]


def _latest_samples(signal: Signal, times_s: Floats) -> Ints:
    """Return the index of the last sample at or before each time, or -1 where there is none."""
    return np.searchsorted(signal.time_s, times_s + TOLERANCE_S) - 1


def _nearest_burst(bursts: list[Burst], start_s: float, burst_s: float) -> Burst | None:
    """Return the burst that a finding which starts at `start_s` joins, if any. `bursts` are in time order."""
    end = bisect.bisect_right(bursts, start_s + burst_s, key=lambda burst: burst.start_s)
    recent = bursts[max(end - _RECENT_BURSTS, 0) : end]
    in_reach = [burst for burst in recent if start_s <= _reach_s(burst) + burst_s]
    return min(in_reach, key=lambda burst: abs(burst.start_s - start_s), default=None)


def _flag_of_fall(bursts: list[Burst], fall: Burst, burst_s: float) -> Burst | None:
    """Return the burst of the flag that reports this fall, if any. It may rise only once the robot has lain a while."""
    flags = [
        burst
        for burst in bursts
        if burst.detections[0].finding.type == "fall"
        and fall.start_s <= _reach_s(burst) + burst_s
        and burst.start_s <= _reach_s(fall) + burst_s
    ]
    return min(flags, key=lambda burst: abs(burst.start_s - fall.start_s), default=None)


def _chain_findings(detections: list[Detection], detector: str, burst_s: float) -> list[Burst]:
    """Group one detector's findings into chains, in which each comes within `burst_s` of an earlier one."""
    in_order = [detection for detection in detections if detection.detector == detector]
    in_order.sort(key=lambda detection: detection.finding.start_s)
    chains: list[Burst] = []
    for detection in in_order:
        finding = detection.finding
        if chains and detector != "flags" and _continues(chains[-1], finding, burst_s):
            chains[-1].detections.append(detection)
            chains[-1].end_s = max(chains[-1].end_s, finding.end_s)
        else:
            chains.append(Burst([detection], finding.start_s, finding.end_s))
    for chain in chains:
        # One detector may explain parts of a burst in two ways. The longest part comes first, and so names it.
        if len({finding.type for _, finding in chain.detections}) > 1:
            chain.detections.sort(key=lambda detection: -(detection.finding.end_s - detection.finding.start_s))
    return chains


def _continues(chain: Burst, finding: Finding, burst_s: float) -> bool:
    for _, earlier in chain.detections[-_RECENT_FINDINGS:]:
        # A sensor that stays dead must not hide the next one that fails.
        end_s = earlier.end_s if earlier.channel == finding.channel else _reach_s(earlier)
        if finding.start_s <= end_s + burst_s:
            return True
    return False


def _reach_s(event: Burst | Finding) -> float:
    """Return the time up to which an event absorbs others."""
    return min(event.end_s, event.start_s + _REACH_S)
