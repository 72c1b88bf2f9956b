"""What was read from one file, before it is compared with the store."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from simgate.fleet.column_readings import ColumnReading
from simgate.fleet.contract import ExpectationResult
from simgate.fleet.fields import TableKind
from simgate.fleet.logs.recording import Log
from simgate.fleet.records import QUARANTINE, ROW_LABELS

_PLACE = ["sheet", "row"]


@dataclass
class FileContents:
    """A file's checked rows or recordings, with an account of each row that was left out."""

    log: Log
    """Empty unless the file is a log."""
    kind: TableKind = "log"
    unit: str = "row"
    """What the counts are of: `row`, or `message` for a bag."""
    rows: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The good rows of trials or incidents: `sheet`, `row`, the kind's fields, and `cells`."""
    total_rows: int = 0
    """How many rows the file has, including blank ones and totals."""
    good_rows: int = 0
    """How many rows passed their checks."""
    quarantine: pl.DataFrame = field(default_factory=QUARANTINE.of)
    expectations: dict[str, ExpectationResult] = field(default_factory=dict)
    columns: list[ColumnReading] = field(default_factory=list)
    """How each column of a table was understood."""
    notes: list[str] = field(default_factory=list)
    sheets: list[str] = field(default_factory=list)
    """The worksheets that were read."""
    unread_sheets: dict[str, str] = field(default_factory=dict)
    """A hash of the cells of each other worksheet that contains a table, by its name."""
    last_unrun: str | None = None
    """The id of the last row, if this is a planned sheet whose last rows are still blank."""
    failed_suite: int = 0
    """How many rows a custom suite quarantined. They are the last rows of `quarantine`."""
    validations: list[dict[str, Any]] = field(default_factory=list)
    """The results of the custom expectations, for the Data Docs."""
    recording: str | None = None
    follows: str | None = None
    """For a part of a split bag, these two go into its receipt."""

    def labelled_rows(self, new: pl.DataFrame, quarantine: pl.DataFrame) -> pl.DataFrame:
        """Return each row's place and all that identifies it, with `is_new` true if it is in `new` or `quarantine`."""
        good = QUARANTINE.conform(with_row_labels(self.rows)) if len(self.rows) else QUARANTINE.of()
        bad = quarantine.join(good, on=_PLACE, how="anti", nulls_equal=True)
        rows = pl.concat([good, bad]).select(*_PLACE, *ROW_LABELS, "outcome", "may_be_severe")
        new_places = pl.concat([new.select(_PLACE), quarantine.select(_PLACE)]).unique().with_columns(is_new=True)
        return rows.join(new_places, on=_PLACE, how="left", nulls_equal=True, maintain_order="left")


def with_row_labels(rows: pl.DataFrame) -> pl.DataFrame:
    """Give parsed rows the names and the types of ROW_LABELS."""
    rows = rows.rename({"id": "ref"})
    if "success" not in rows.columns:
        return rows
    return rows.with_columns(
        success=pl.col("success") == "true",
        checkpoint=pl.coalesce("checkpoint_sha256", "checkpoint"),
    )
