"""Find the few stored files that a new sheet's trials have to be compared with, without a search of the store."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, time
from itertools import product
from typing import Any

_Trial = Mapping[str, Any]

INDEXED_COLUMNS = ("group", "ref", "time", "start_id", "source", "source_sha256")


class TrialIndex:
    """The hashes of the files whose trials have each label.

    It may name too many files, and never too few. So it has to follow the rules of `trials` and `lookalikes`.
    """

    def __init__(self) -> None:
        self._files_by_label: dict[Hashable, set[str]] = defaultdict(set)

    def add(self, trials: Iterable[_Trial]) -> None:
        """Index stored trials, which need INDEXED_COLUMNS."""
        for trial in trials:
            sha256 = trial["source_sha256"]
            labels: list[Hashable] = [
                ("file", sha256),
                ("name", trial["source"]),
                ("group", trial["group"]),
                ("day", _day(trial["time"])),
                ("lacks id, clock", trial["ref"] is None, _minute(trial["time"]) is None),
                *_shared_labels(trial),
            ]
            if trial["start_id"]:
                labels.append(("start", trial["start_id"]))
            for label in labels:
                self._files_by_label[label].add(sha256)

    def files_to_compare(self, trials: Sequence[_Trial], source: str, sha256: str) -> set[str]:
        """Return the files that have a version of one of a file's trials, or may have a lookalike of one."""
        same_trials = self._files_with([("file", sha256), *(("group", trial["group"]) for trial in trials)])
        alike = self._files_with_like_labels(trials)
        days = {_day(trial["time"]) for trial in trials}
        if alike and None not in days:
            # A day apart, only a file's name or a planned start can tie trials together. A zone may shift the day.
            near_days = {day + step for day in days if day for step in (-1, 0, 1)}
            ties: list[Hashable] = [("name", source), ("day", None)]
            ties += [("day", day) for day in near_days]
            ties += [("start", trial["start_id"]) for trial in trials]
            alike &= self._files_with(ties)
        return same_trials | alike

    def _files_with_like_labels(self, trials: Sequence[_Trial]) -> set[str]:
        """Return the files that share an id or a minute with the trials, or where neither of those can be compared."""
        lacks_id = any(trial["ref"] is None for trial in trials)
        lacks_clock = any(_minute(trial["time"]) is None for trial in trials)
        labels = [label for trial in trials for label in _shared_labels(trial)]
        for stored_lacks_id, stored_lacks_clock in product((True, False), repeat=2):
            if (lacks_id or stored_lacks_id) and (lacks_clock or stored_lacks_clock):
                labels.append(("lacks id, clock", stored_lacks_id, stored_lacks_clock))
        return self._files_with(labels)

    def _files_with(self, labels: Iterable[Hashable]) -> set[str]:
        return set().union(*(self._files_by_label.get(label, ()) for label in set(labels)))


def _shared_labels(trial: _Trial) -> Iterator[Hashable]:
    """Yield the labels by which two files may be about the same trials: the id and the minute."""
    if trial["ref"] is not None:
        yield "id", trial["ref"].lower().lstrip("0")
    minute = _minute(trial["time"])
    if minute:
        yield "minute", minute


def _day(moment: datetime | None) -> int | None:
    return moment.toordinal() if moment else None


def _minute(moment: datetime | None) -> datetime | None:
    """Return the time to the minute, or None if no more than the day is known."""
    if not moment or moment.time() == time.min:
        return None
    return moment.replace(second=0, microsecond=0)
