"""What this machine remembers of the files that it has looked at, so that an unchanged one is not even fetched."""

from pathlib import Path

import polars as pl

from simgate.errors import SimgateError
from simgate.fleet.sources.base import SourceFile
from simgate.workspace.storage import Table

_SEEN = Table({"name": pl.String, "stamp": pl.String, "sha256": pl.String, "read_as": pl.String, "refusal": pl.String})


class SeenFiles:
    """It is only a cache: losing it costs time."""

    def __init__(self, path: Path) -> None:
        self._path, self._changed = path, False
        try:
            self._rows = {row[0]: row[1:] for row in _SEEN.read(path).iter_rows()}
        except SimgateError:
            self._rows = {}

    def sha256(self, item: SourceFile) -> str | None:
        stamp, sha256, _, _ = self._rows.get(item.name, (None,) * 4)
        return sha256 if stamp == item.stamp else None

    def refusal(self, item: SourceFile, read_as: str) -> str | None:
        """Why it was refused when it was last read in this way."""
        stamp, _, then, refusal = self._rows.get(item.name, (None,) * 4)
        return refusal if (stamp, then) == (item.stamp, read_as) else None

    def note(self, item: SourceFile, sha256: str | None, read_as: str = "", refusal: str | None = None) -> None:
        if item.stamp:
            self._rows[item.name], self._changed = (item.stamp, sha256, read_as, refusal), True

    def save(self) -> None:
        if self._changed:
            rows = [(name, *row) for name, row in self._rows.items()]
            _SEEN.write(pl.DataFrame(rows, schema=dict(_SEEN.columns), orient="row"), self._path)
            self._changed = False
