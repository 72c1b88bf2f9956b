"""Tell when the inbox has files that have not been announced."""

from collections.abc import Iterable, Set

from simgate.fleet.sources.base import FileSource
from simgate.fleet.sources.files import sort_items

LONGEST_WAIT_S = 60.0
"""For an inbox that never comes to rest."""


def listing(source: FileSource, more_suffixes: Iterable[str] = ()) -> set[tuple[str, str]]:
    """Each file's name and stamp. A companion counts, since it may be what makes a dataset whole."""
    items = sort_items(source.items(), more_suffixes)
    return {(item.name, item.stamp) for item, sort in items if sort in ("read", "companion")}


class InboxWatcher:
    """It starts out knowing nothing, so what came while it was down is news."""

    def __init__(self) -> None:
        self._announced: Set[tuple[str, str]] = set()
        self._last: Set[tuple[str, str]] = set()
        self._since: float | None = None

    def look(self, files: Set[tuple[str, str]], now_s: float) -> int:
        """How many files to announce. None are until two looks agree, so that a burst is one event."""
        at_rest, self._last = files == self._last and all(stamp for _, stamp in files), files
        self._announced &= files
        if not (news := files - self._announced):
            self._since = None
            return 0
        self._since = now_s if self._since is None else self._since
        return len(news) if at_rest or now_s - self._since >= LONGEST_WAIT_S else 0

    def announced(self) -> None:
        self._announced, self._since = self._last, None

    def forget(self) -> None:
        """After a run that failed."""
        self._announced = set()
