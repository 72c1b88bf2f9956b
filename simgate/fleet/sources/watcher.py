"""Tell when the inbox has files that have not been announced."""

from collections.abc import Iterable, Set

from simgate.fleet.sources.base import FileSource
from simgate.fleet.sources.files import classify_files

LONGEST_WAIT_S = 60.0
"""New files are announced after this long even if the inbox never stops changing."""


def list_watched_files(source: FileSource, plugin_suffixes: Iterable[str] = ()) -> set[tuple[str, str]]:
    """Return the name and stamp of each file to watch. Companions count, since one may complete a dataset."""
    files = classify_files(source.list_files(), plugin_suffixes)
    return {(file.name, file.stamp) for file, role in files if role in ("read", "companion")}


class InboxWatcher:
    """Compares successive listings of the inbox. It starts empty, so files that came while it was down are new."""

    def __init__(self) -> None:
        self._announced: Set[tuple[str, str]] = set()
        self._last_listing: Set[tuple[str, str]] = set()
        self._waiting_since_s: float | None = None

    def count_new_files(self, files: Set[tuple[str, str]], now_s: float) -> int:
        """Return how many files to announce. That is 0 until two listings agree, so that a burst is one event."""
        is_at_rest = files == self._last_listing and all(stamp for _, stamp in files)
        self._last_listing = files
        self._announced &= files
        new_files = files - self._announced
        if not new_files:
            self._waiting_since_s = None
            return 0
        if self._waiting_since_s is None:
            self._waiting_since_s = now_s
        is_overdue = now_s - self._waiting_since_s >= LONGEST_WAIT_S
        return len(new_files) if is_at_rest or is_overdue else 0

    def mark_announced(self) -> None:
        """Mark the files of the last listing as announced."""
        self._announced = self._last_listing
        self._waiting_since_s = None

    def forget(self) -> None:
        """Treat every file as new again, as is needed after a run that failed."""
        self._announced = set()
