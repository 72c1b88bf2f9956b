"""A local cache of the files that ingest has looked at, so that an unchanged one is not even fetched."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from simgate.errors import SimgateError
from simgate.fleet.sources.base import SourceFile
from simgate.workspace.storage import Table

_SEEN = Table({"name": pl.String, "stamp": pl.String, "sha256": pl.String, "read_as": pl.String, "refusal": pl.String})


class _Entry(NamedTuple):
    stamp: str
    sha256: str | None
    read_as: str
    refusal: str | None


class SeenFiles:
    """Each file's hash and refusal, valid while its stamp stays the same. Losing this cache only costs time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._has_changed = False
        try:
            self._entries = {name: _Entry(*values) for name, *values in _SEEN.read(path).iter_rows()}
        except SimgateError:
            self._entries = {}

    def sha256(self, file: SourceFile) -> str | None:
        """Return the file's hash, or None if the file is new or may have changed."""
        entry = self._entries.get(file.name)
        return entry.sha256 if entry and entry.stamp == file.stamp else None

    def refusal(self, file: SourceFile, read_as: str) -> str | None:
        """Return why the unchanged file was refused, if it was last read in the way that `read_as` identifies."""
        entry = self._entries.get(file.name)
        if entry and entry.stamp == file.stamp and entry.read_as == read_as:
            return entry.refusal
        return None

    def remember(self, file: SourceFile, sha256: str | None, read_as: str = "", refusal: str | None = None) -> None:
        """Cache what is known of a file, unless it has no stamp."""
        if file.stamp:
            self._entries[file.name] = _Entry(file.stamp, sha256, read_as, refusal)
            self._has_changed = True

    def save(self) -> None:
        """Write the cache, if it has changed."""
        if self._has_changed:
            rows = [(name, *entry) for name, entry in self._entries.items()]
            _SEEN.write(pl.DataFrame(rows, schema=dict(_SEEN.columns), orient="row"), self._path)
            self._has_changed = False
