"""Recognise the stored incidents of a split bag in a new reading of it, which may see more or less of each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from simgate.fleet.splits.parts import BORDER_S

Incident = dict[str, Any]
"""A row of the table REPORTED."""
_ROUNDING_S = 1e-3


@dataclass(frozen=True)
class OpenBorder:
    """A border of a reading, beyond which lies a part that was ingested earlier and is not read now."""

    time_s: float
    is_start: bool
    """Whether the other part comes before it."""
    is_listed: bool
    """Whether the other part is known to be of the same recording."""
    incidents_beyond: Sequence[Incident]

    def incidents_continued_by(self, incident: Incident) -> list[Incident]:
        """Return the other part's incidents that reach this border, if `incident` reaches it from this side."""
        sign = 1 if self.is_start else -1
        own_edge, other_edge = (start_s, end_s) if self.is_start else (end_s, start_s)
        if abs(own_edge(incident) - self.time_s) > BORDER_S:
            return []
        continued = []
        for other in self.incidents_beyond:
            lies_beyond = sign * (self.time_s - own_edge(other)) > 0
            overlap_s = sign * (other_edge(other) - self.time_s)
            # A file that is merely numbered may be another robot's, whose incident goes on at the same time.
            if lies_beyond and overlap_s > -BORDER_S and (self.is_listed or overlap_s < BORDER_S):
                continued.append(other)
        return continued


@dataclass
class Recognised:
    """The incidents of a reading, with the ids that they are stored under."""

    incidents: list[Incident] = field(default_factory=list)
    counted_twice: list[tuple[Incident, str]] = field(default_factory=list)
    """Each incident that was stored in several pieces, with the id of a further piece."""


def start_s(incident: Incident) -> float:
    """Return when an incident of a log starts, on the log's own clock."""
    return float(incident["time"].timestamp() if incident["clock_s"] is None else incident["clock_s"])


def end_s(incident: Incident) -> float:
    """Return when an incident of a log ends, on the log's own clock."""
    return start_s(incident) + float(incident["duration_s"] or 0.0)


def recognise(
    detected: Sequence[Incident],
    stored: Sequence[Incident],
    borders: Sequence[OpenBorder],
    known_spans_s: Sequence[tuple[float, float]],
) -> Recognised:
    """Give each detected incident the id of the stored one that it is. No stored incident stands for two.

    `stored` are the incidents of the same recording. `known_spans_s` are the times of the parts that are read again.
    """
    stored_by_id = {incident["id"]: incident for incident in stored}
    claimed = {incident["id"] for incident in detected}
    result = Recognised()
    for incident in sorted(detected, key=start_s):
        overlapping = [other for other in stored if _overlap(incident, other)]
        continued = [other for border in borders for other in border.incidents_continued_by(incident)]
        pieces = _unclaimed_pieces(incident, [*overlapping, *continued], claimed)
        earlier = stored_by_id.get(incident["id"]) or (pieces.pop(0) if pieces else None)
        if earlier is None:
            # A reading that starts in the middle of an incident can take its after-effects for another.
            is_in_known_part = any(
                first < start_s(incident) and end_s(incident) < last for first, last in known_spans_s
            )
            starts_within_other = any(start_s(other) < start_s(incident) for other in overlapping)
            if not (is_in_known_part and starts_within_other):
                result.incidents.append(incident)
            continue
        claimed.add(earlier["id"])
        version = _next_version(earlier, incident)
        if version:
            result.incidents.append(version)
            later_pieces = [piece for piece in pieces if start_s(piece) > start_s(incident)]
            result.counted_twice += [(version, piece["id"]) for piece in later_pieces]
    return result


def _overlap(incident: Incident, other: Incident) -> bool:
    return start_s(incident) <= end_s(other) + _ROUNDING_S and start_s(other) <= end_s(incident) + _ROUNDING_S


def _unclaimed_pieces(incident: Incident, nearby: Iterable[Incident], claimed: set[str]) -> list[Incident]:
    """Return the nearby incidents that may be this one, those that start closest to it first."""
    pieces = {}
    for other in nearby:
        is_other_robot = incident["robot"] and other["robot"] and incident["robot"] != other["robot"]
        if other["type"] == incident["type"] and other["id"] not in claimed and not is_other_robot:
            pieces[other["id"]] = other
    return sorted(pieces.values(), key=lambda piece: abs(start_s(piece) - start_s(incident)))


def _next_version(earlier: Incident, incident: Incident) -> Incident | None:
    """Return the incident as both readings together show it, or None if the new one only saw a piece of it."""
    first_s = min(start_s(earlier), start_s(incident))
    duration_s = round(max(end_s(earlier), end_s(incident)) - first_s, 6)
    has_grown = duration_s > (earlier["duration_s"] or 0.0) + _ROUNDING_S
    missed_the_start = start_s(incident) > start_s(earlier) + _ROUNDING_S
    if missed_the_start and not has_grown:
        return None
    version = (earlier["version"] or 0) + 1 if has_grown else earlier["version"]
    fuller = earlier if missed_the_start else incident
    return fuller | {"id": earlier["id"], "row": incident["row"], "duration_s": duration_s, "version": version}
