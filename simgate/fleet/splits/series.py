"""Tell from their names, and from rosbag2's metadata.yaml, which files may be the parts of one recording."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from simgate.fleet import packing

_NUMBERED = re.compile(r"(?P<stem>.*?)(?P<date>\d{4}(?:-\d\d){5})?_(?P<number>\d+)(?P<suffix>\.\w+)")
"""As in run_0.mcap. ROS 1 may put the time at which each part began before its number."""


@dataclass(frozen=True)
class Series:
    """Files of one folder that may continue each other, in order. Their names have no suffix of compression."""

    names: tuple[str, ...]
    listed: frozenset[str] = frozenset()
    """Those that a metadata.yaml lists, and that are thus known to be one recording. They may not have arrived."""


def plain_name(name: str) -> str:
    """Return a file's name without its suffix of compression, if it has one."""
    stem, suffix = posixpath.splitext(name)
    return stem if suffix.lower() in packing.SUFFIXES else name


def is_numbered(name: str) -> bool:
    """Return whether a file's plain name ends in a number, as the name of a part does."""
    return bool(_NUMBERED.fullmatch(name))


def find_series(names: Iterable[str], listed: Sequence[str]) -> list[Series]:
    """Sort one folder's bags into series. A bag that has no number and is not listed with others is in none."""
    listed_names = list(dict.fromkeys(map(plain_name, listed)))
    numbered: dict[tuple[str, str], list[tuple[str, int, str]]] = defaultdict(list)
    for name in {*map(plain_name, names), *listed_names}:
        match = _NUMBERED.fullmatch(name)
        if match:
            numbered[match["stem"], match["suffix"]].append((match["date"] or "", int(match["number"]), name))
    in_order = [[name for _, _, name in sorted(entries)] for entries in numbered.values()]

    listed_set = frozenset(listed_names)
    if len(listed_set) > 1 and not any(listed_set.issubset(series) for series in in_order):
        # The numbers do not give the order of the listed files, so the list does.
        unlisted = [[name for name in series if name not in listed_set] for series in in_order]
        in_order = [listed_names, *filter(None, unlisted)]
    return [Series(tuple(series), listed_set.intersection(series)) for series in in_order]
