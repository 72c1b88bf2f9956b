"""Run the detectors over a recording, and make one incident of each burst of findings."""

import bisect
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from simgate.errors import InputError, describe, exits_as_errors
from simgate.fleet import limits
from simgate.fleet.detectors.base import Detector, Finding
from simgate.fleet.detectors.catalogue import Detectors
from simgate.fleet.logs.recording import Channel, RecordingWindow

_REACH_S = 10.0
"""A long finding takes in others only this far from its start, so that it cannot hide the next event."""
_ORDER = list(Detectors.model_fields)

Found = tuple[str, Finding]
"""With its detector's name."""


@dataclass
class Burst:
    findings: list[Found]
    """The first names the incident."""
    start_s: float
    end_s: float
    measures: dict[str, float] = field(default_factory=dict)


def _findings(detector: Detector, stretch: RecordingWindow, is_plugin: bool) -> list[Finding]:
    """A plug-in that fails refuses the file, since what it would have found is unknown."""
    try:
        with exits_as_errors():
            findings = list(islice(detector.scan(stretch), limits.FINDINGS + 1))
        if not all(isinstance(finding, Finding) for finding in findings):
            raise TypeError("it yielded something that is no Finding")
    except Exception as error:
        if not is_plugin:
            raise
        raise InputError(f"the detector {detector.name} failed: {describe(error)}.") from error
    return findings


def scan(stretch: RecordingWindow, detectors: Detectors, plugins: Mapping[str, type[Detector]]) -> list[Found]:
    """Each finding with its row, and with what the log measured then."""
    found: list[Found] = []
    for name, detector in detectors.enabled(plugins):
        found += ((name, finding) for finding in _findings(detector, stretch, is_plugin=name in plugins))
        limits.check(len(found), limits.FINDINGS, "findings", f"Does `detectors.{name}` in its mapping suit it?")
    starts_s = np.array([finding.start_s for _, finding in found])
    by_channel: dict[Channel, list[int]] = defaultdict(list)
    for index, (_, finding) in enumerate(found):
        if finding.channel:
            by_channel[finding.channel].append(index)
    rows = np.array([finding.row for _, finding in found])
    for channel, indices in by_channel.items():
        rows[indices] = stretch.rows_at(channel, starts_s[indices])
    measures: dict[str, np.ndarray] = {}
    for signal in stretch.signals("measure", "velocity") if found else ():
        # The larger of that sample and the one before, since the robot may have stopped by the time that it reports.
        at = np.searchsorted(signal.time_s, starts_s + 1e-7) - 1
        larger = np.abs(signal.values[np.maximum([at, at - 1], 0)]).max(axis=0)
        name = signal.channel.name if signal.channel.role == "measure" else "speed_rad_s"
        measures[name] = np.fmax(measures.get(name, np.nan), np.where(at >= 0, larger, np.nan))
    joints = stretch.signals("position") if found and not stretch.recording.robot else ()
    poses = [joint.values[np.maximum(np.searchsorted(joint.time_s, starts_s + 1e-7) - 1, 0)] for joint in joints]
    for index, (name, finding) in enumerate(found):
        finding = replace(finding, pose=tuple(sorted(f"{pose[index]:.4g}" for pose in poses)))
        logged = {key: values[index] for key, values in measures.items() if np.isfinite(values[index])}
        found[index] = name, replace(finding, row=int(rows[index]), measures={**logged, **finding.measures})
    return found


def gather(found: list[Found], burst_s: float) -> list[Burst]:
    """Each flag stays an incident of its own. A lesser finding that starts within a burst joins it."""
    bursts: list[Burst] = []
    for name in dict.fromkeys([*_ORDER, *(name for name, _ in found)]):
        leaders = sorted(bursts, key=lambda burst: burst.start_s)
        for chain in _chains([one for one in found if one[0] == name], burst_s, name):
            at = bisect.bisect_right(leaders, chain.start_s + burst_s, key=lambda burst: burst.start_s)
            near = [
                b for b in leaders[max(at - 4, 0) : at] if chain.start_s <= min(b.end_s, b.start_s + _REACH_S) + burst_s
            ]
            if near and name != "drift":
                min(near, key=lambda burst: abs(burst.start_s - chain.start_s)).findings += chain.findings
            else:
                bursts.append(chain)
    for burst in bursts:
        for _, finding in burst.findings:
            burst.measures |= {key: max(v, burst.measures.get(key, v)) for key, v in finding.measures.items()}
    return sorted(bursts, key=lambda burst: burst.start_s)


def _chains(found: list[Found], burst_s: float, detector: str) -> list[Burst]:
    chains: list[Burst] = []
    for one in sorted(found, key=lambda one: one[1].start_s):
        finding, last = one[1], chains[-1] if chains else None
        # A sensor that stays dead does not hide the next one that fails.
        joins = last and any(
            finding.start_s
            <= (old.end_s if old.channel == finding.channel else min(old.end_s, old.start_s + _REACH_S)) + burst_s
            for _, old in last.findings[-50:]
        )
        if last and joins and detector != "flags":
            last.findings.append(one)
            last.end_s = max(last.end_s, finding.end_s)
        else:
            chains.append(Burst([one], finding.start_s, finding.end_s))
    for chain in chains:  # One detector may explain parts of a burst in two ways. The longest part names it.
        if len({finding.type for _, finding in chain.findings}) > 1:
            chain.findings.sort(key=lambda one: one[1].start_s - one[1].end_s)
    return chains
