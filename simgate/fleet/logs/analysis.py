"""From a log to its incidents, and to the motion that identification reads."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count

import polars as pl

from simgate.errors import InputError
from simgate.fleet.detectors.bursts import Burst, Found, gather, scan
from simgate.fleet.fields import FIELDS
from simgate.fleet.incidents import incident_id
from simgate.fleet.logs.clips import MOST_CLIPS, cut_clip
from simgate.fleet.logs.excerpts import MotionExcerpt, best_excerpt
from simgate.fleet.logs.recording import Log, Recording
from simgate.fleet.mapping import LOG_LABELS, SourceMapping
from simgate.fleet.plugins import FleetPlugins
from simgate.fleet.records import REPORTED, DetectorEvidence
from simgate.fleet.tables.cells import word_key
from simgate.fleet.tables.dates import parse_times
from simgate.system.text import slug

EVIDENCE_KEPT = 12
"""Findings, for each incident."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass
class LogAnalysis:
    incidents: pl.DataFrame = field(default_factory=REPORTED.of)
    excerpts: list[MotionExcerpt] = field(default_factory=list)


def examine(log: Log, mapping: SourceMapping, detect: bool = True, plugins: FleetPlugins | None = None) -> LogAnalysis:
    labels, excerpts = _file_labels(log, mapping), []
    incidents: list[dict[str, object]] = []
    start = _start(labels.pop("start", None), mapping)
    for recording in log.recordings.values():
        found: list[Found] = []
        best: MotionExcerpt | None = None
        own = labels | ({"robot": recording.robot} if recording.robot else {})
        for stretch in recording.stretches(mapping.detectors.pause_s):
            found += scan(stretch, mapping.detectors, plugins.detectors if plugins else {}) if detect else []
            best = best_excerpt(stretch, best)
        if best:
            named = _in_form(own | recording.labels_at(best.start_s))
            best = best.in_radians() if mapping.angles == "deg" else best
            excerpts.append(best.of(named, _time(recording, best.start_s, start)))
        incidents += _incidents(
            recording, gather(found, mapping.detectors.burst_s), own, start, mapping.detectors.pause_s
        )
    return LogAnalysis(REPORTED.of(incidents), excerpts)


def _file_labels(log: Log, mapping: SourceMapping) -> dict[str, str]:
    """From the constants, which hold what the path says, or else from the file's metadata."""
    given = {slug(name): value for key, value in log.metadata.items() for name in (key.partition(".")[2], key) if value}
    labels = {}
    for name in LOG_LABELS:
        # In metadata, `model` is as likely to be the robot's.
        usual = [header for header in FIELDS["log"][name].headers.split() if header not in ("model", "domain")]
        keys = [slug(mapping.metadata[name])] if name in mapping.metadata else usual
        if value := mapping.constants.get(name) or next((given[key] for key in keys if key in given), None):
            own = mapping.words_of(name)
            labels[name] = own.get(word_key(value), value)
    return labels


def _in_form(labels: dict[str, str]) -> dict[str, str]:
    origin = FIELDS["log"]["origin"].words.get(word_key(labels.get("origin", "real")))
    if origin is None:
        raise InputError(f"its origin is '{labels['origin'][:60]}'. Use real or synthetic, or map it under `words`.")
    return labels | {"origin": origin} | ({"task": slug(labels["task"])} if "task" in labels else {})


def _start(text: str | None, mapping: SourceMapping) -> datetime | None:
    parsed = parse_times(pl.Series([text]), mapping.timezone, mapping.date_order) if text else None
    if parsed and parsed.problem[0]:
        raise InputError(f"its start: {parsed.problem[0]}.")
    return parsed.value[0] if parsed else None


def _time(recording: Recording, time_s: float, start: datetime | None) -> datetime | None:
    if recording.dated:
        return _EPOCH + timedelta(microseconds=(recording.origin_us or 0) + round(time_s * 1e6))
    restarted = any(0 < at_s <= time_s for at_s, _, _ in recording.starts)  # How much time went by is then unknown.
    return start + timedelta(seconds=time_s) if start and not restarted else None


def _kept(findings: list[Found]) -> list[Found]:
    """Each detector's first finding comes before any detector's second."""
    turns = defaultdict[str, Iterator[int]](count)
    return sorted(findings, key=lambda found: next(turns[found[0]]))[:EVIDENCE_KEPT]


def _incidents(
    recording: Recording, bursts: list[Burst], labels: dict[str, str], start: datetime | None, pause_s: float
) -> Iterator[dict[str, object]]:
    # What the robot reported itself comes before what a detector found.
    reported = sorted(bursts, key=lambda burst: burst.findings[0][0] not in ("flags", "messages"))
    clipped = set(map(id, reported[:MOST_CLIPS]))
    for burst in bursts:
        lead, named = burst.findings[0][1], _in_form(labels | recording.labels_at(burst.start_s))
        time, (episode, clock_s) = _time(recording, burst.start_s, start), recording.own_clock(burst.start_s)
        when = time if recording.dated else (recording.fingerprint, episode, clock_s)
        evidence = [
            DetectorEvidence(
                detector=name,
                text=finding.text,
                start_s=round(finding.start_s - burst.start_s, 6),
                end_s=round(finding.end_s - burst.start_s, 6),
                trace=finding.trace if not index else (),
            )
            for index, (name, finding) in enumerate(_kept(burst.findings))
        ]
        more = f" ({len(burst.findings):,} findings in all)" if len(burst.findings) > 1 else ""
        yield {
            **named,
            **burst.measures,
            "id": incident_id(named.get("robot") or lead.pose, when, lead.type),
            "type": lead.type,
            "time": time,
            "episode": episode or None,
            "clock_s": None if recording.dated else clock_s,
            "duration_s": round(burst.end_s - burst.start_s, 6),
            "description": f"{lead.text}{more}",
            "evidence": [one.model_dump() for one in evidence],
            "row": lead.row,
            "clip": cut_clip(recording, burst.start_s, pause_s) if id(burst) in clipped else None,
        }
