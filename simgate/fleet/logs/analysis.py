"""Find a log's incidents, and the motion that identification fits."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

import polars as pl

from simgate.errors import InputError
from simgate.fleet.detectors.bursts import Burst, Detection, group_into_bursts, run_detectors
from simgate.fleet.fields import FIELDS
from simgate.fleet.incidents import incident_id
from simgate.fleet.logs.actions import describe_other_actions, set_aside_other_actions
from simgate.fleet.logs.clips import MAX_CLIPS, cut_clip
from simgate.fleet.logs.excerpts import MotionExcerpt, best_excerpt
from simgate.fleet.logs.policy_excerpts import EXCERPT_S, LivelySpan, PolicyExcerpt, lively_spans
from simgate.fleet.logs.recording import Log, Recording
from simgate.fleet.logs.stamps import nominal_fps
from simgate.fleet.mapping import LOG_LABELS, SourceMapping
from simgate.fleet.plugins import FleetPlugins
from simgate.fleet.records import REPORTED, DetectorEvidence
from simgate.fleet.tables.cells import word_key
from simgate.fleet.tables.dates import parse_times
from simgate.system.text import slug

MAX_EVIDENCE = 12
"""The most findings that are stored with one incident."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_AMBIGUOUS_METADATA_KEYS = ("model", "domain")
"""These name a label in a table's header. In metadata, `model` is as likely to be the robot's."""


@dataclass
class LogAnalysis:
    """A log's incidents, and excerpts of each robot's motion and of its policy's signals."""

    incidents: pl.DataFrame = field(default_factory=REPORTED.of)
    excerpts: list[MotionExcerpt] = field(default_factory=list)
    policy_excerpts: list[PolicyExcerpt] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What could not be examined, and why."""


def analyse_log(
    log: Log, mapping: SourceMapping, detect: bool = True, plugins: FleetPlugins | None = None
) -> LogAnalysis:
    """Pick an excerpt of each robot's motion from a log and, with `detect`, find the log's incidents."""
    labels_of_file = file_labels(log, mapping)
    start = _parse_start(labels_of_file.pop("start", None), mapping)
    settings = mapping.detectors
    plugin_detectors = plugins.detectors if plugins else {}
    incidents: list[dict[str, object]] = []
    excerpts = []
    policy_excerpts: list[PolicyExcerpt] = []
    notes: list[str] = []
    for recording in log.recordings.values():
        labels = dict(labels_of_file)
        if recording.robot:
            labels["robot"] = recording.robot

        detections: list[Detection] = []
        excerpt: MotionExcerpt | None = None
        spans: list[LivelySpan] = []
        fps = None
        for stretch in recording.stretches(settings.pause_s):
            if stretch.start_s == -math.inf:
                fps = nominal_fps(stretch)
            set_aside_other_actions(stretch, mapping.actions)
            if detect:
                detections += run_detectors(stretch, settings, plugin_detectors)
            excerpt = best_excerpt(stretch, excerpt)
            spans += lively_spans(stretch)

        notes += describe_other_actions(recording, is_stated=bool(mapping.actions))
        notes += settings.fall.notes(recording.channels)
        if fps and _labels_at(recording, 0.0, labels)["origin"] == "synthetic":
            fps = None  # A simulator's steps are its time.
        if fps:
            notes.append(f"Its timestamps are only frame ÷ {fps:.4g} fps, so they cannot show jitter or a slow loop.")

        if excerpt:
            excerpt_labels = _labels_at(recording, excerpt.start_s, labels)
            if mapping.angles == "deg":
                excerpt = excerpt.in_radians()
            if fps and mapping.rate_hz:
                excerpt = excerpt.at_rate(mapping.rate_hz)
            elif fps:
                excerpt = replace(excerpt, has_nominal_stamps=True)
            excerpts.append(excerpt.with_labels(excerpt_labels, _date_at(recording, excerpt.start_s, start)))
        if spans:
            liveliest = max(spans, key=lambda span: span.activity)
            policy_excerpts.append(_policy_excerpt(recording, liveliest, labels, start, settings.pause_s))
        bursts = group_into_bursts(detections, settings.burst_s)
        incidents += _incident_rows(recording, bursts, labels, start, settings.pause_s)
    return LogAnalysis(REPORTED.of(incidents), excerpts, policy_excerpts, list(dict.fromkeys(notes)))


def _policy_excerpt(
    recording: Recording, span: LivelySpan, defaults: dict[str, str], start: datetime | None, pause_s: float
) -> PolicyExcerpt:
    clip = cut_clip(recording, span.end_s, pause_s, longest_s=EXCERPT_S)
    assert clip
    labels = _labels_at(recording, span.start_s, defaults)
    time = _date_at(recording, span.start_s, start)
    return PolicyExcerpt(clip, robot=labels.get("robot"), task=labels.get("task"), origin=labels["origin"], time=time)


def file_labels(log: Log, mapping: SourceMapping) -> dict[str, str]:
    """Return the labels of the whole file: from the mapping's constants, which include the path's, or from metadata."""
    metadata = {}
    for key, value in log.metadata.items():
        if value:
            metadata[slug(key.partition(".")[2])] = value  # An MCAP file's keys have the form RECORD.KEY.
            metadata[slug(key)] = value
    labels = {}
    for name in LOG_LABELS:
        keys = _metadata_keys(name, mapping)
        label = mapping.constants.get(name) or next((metadata[key] for key in keys if key in metadata), None)
        if label:
            labels[name] = mapping.custom_words_for(name).get(word_key(label), label)
    return labels


def _metadata_keys(label: str, mapping: SourceMapping) -> list[str]:
    if label in mapping.metadata:
        return [slug(mapping.metadata[label])]
    return [key for key in FIELDS["log"][label].headers.split() if key not in _AMBIGUOUS_METADATA_KEYS]


def _labels_at(recording: Recording, time_s: float, defaults: dict[str, str]) -> dict[str, str]:
    """Return the labels that apply at a time, with `origin` and `task` in their standard spelling."""
    labels = defaults | recording.labels_at(time_s)
    origin = FIELDS["log"]["origin"].words.get(word_key(labels.get("origin", "real")))
    if origin is None:
        raise InputError(f"its origin is '{labels['origin'][:60]}'. Use real or synthetic, or map it under `words`.")
    labels["origin"] = origin
    if "task" in labels:
        labels["task"] = slug(labels["task"])
    return labels


def _parse_start(text: str | None, mapping: SourceMapping) -> datetime | None:
    if not text:
        return None
    parsed = parse_times(pl.Series([text]), mapping.timezone, mapping.date_order)
    if parsed.problem[0]:
        raise InputError(f"its start: {parsed.problem[0]}.")
    start: datetime | None = parsed.value[0]
    return start


def _date_at(recording: Recording, time_s: float, start: datetime | None) -> datetime | None:
    """Return the date of a time in a recording, from its own clock or else from `start`, or None if it is unknown."""
    if recording.dated:
        return _EPOCH + timedelta(microseconds=(recording.origin_us or 0) + round(time_s * 1e6))
    # Once the clock has started again, it is unknown how much time went by.
    restarted = any(0 < episode.time_s <= time_s for episode in recording.episode_starts)
    if not start or restarted:
        return None
    return start + timedelta(seconds=time_s)


def _incident_rows(
    recording: Recording, bursts: list[Burst], labels: dict[str, str], start: datetime | None, pause_s: float
) -> Iterator[dict[str, object]]:
    """Yield a row of the table of reported incidents for each burst."""
    # Only some incidents get a clip. Falls, and what the robot reported itself, come first.
    by_priority = sorted(bursts, key=lambda burst: burst.detections[0].detector not in ("flags", "messages", "fall"))
    gets_clip = {id(burst) for burst in by_priority[:MAX_CLIPS]}
    for burst in bursts:
        lead = burst.detections[0].finding
        burst_labels = _labels_at(recording, burst.start_s, labels)
        time = _date_at(recording, burst.start_s, start)
        episode, clock_s = recording.episode_clock(burst.start_s)
        when = time if recording.dated else (recording.fingerprint, episode, clock_s)
        evidence = _evidence(burst)
        description = f"{lead.text}"
        if len(burst.detections) > 1:
            description += f" ({len(burst.detections):,} findings in all)"
        yield {
            **burst_labels,
            **burst.measures,
            "id": incident_id(burst_labels.get("robot") or lead.pose, when, lead.type),
            "type": lead.type,
            "time": time,
            "episode": episode or None,
            "clock_s": None if recording.dated else clock_s,
            "duration_s": round(burst.end_s - burst.start_s, 6),
            "description": description,
            "evidence": [entry.model_dump() for entry in evidence],
            "row": lead.row,
            "clip": cut_clip(recording, burst.start_s, pause_s) if id(burst) in gets_clip else None,
        }


def _evidence(burst: Burst) -> list[DetectorEvidence]:
    """Return the findings to store. Each detector's first comes before any second, and only the lead has a trace."""
    counts: Counter[str] = Counter()
    ranked = []
    for detection in burst.detections:
        ranked.append((counts[detection.detector], detection))
        counts[detection.detector] += 1
    ranked.sort(key=lambda entry: entry[0])
    return [
        DetectorEvidence(
            detector=detector,
            text=finding.text,
            start_s=round(finding.start_s - burst.start_s, 6),
            end_s=round(finding.end_s - burst.start_s, 6),
            trace=finding.trace if index == 0 else (),
        )
        for index, (_, (detector, finding)) in enumerate(ranked[:MAX_EVIDENCE])
    ]
