"""Receipts, which record what became of the rows of each ingested file."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import Field

from simgate.fleet.contract import ExpectationResult
from simgate.system.text import count
from simgate.workspace.storage import RecordPart

_SKIP_REASONS = {"row": "as blank or total", "message": "as on topics not read"}


class Receipt(RecordPart):
    """The account of one reading of one file: rows = taken + duplicates + skipped + quarantined."""

    source: str
    stamp: str = ""
    """An S3 object's size and ETag, by which another clone of the workspace knows it without fetching it."""
    sha256: str
    mapping_sha256: str
    kind: str
    unit: str = "row"
    batch: int
    taken_at: datetime
    rows: int
    taken: int
    duplicates: int
    skipped: int
    quarantined: int
    notes: tuple[str, ...] = ()
    unread_columns: tuple[str, ...] | None = Field(default=None, exclude_if=lambda headers: headers is None)
    """The headers of the columns that no field reads. None marks a receipt of an earlier release."""
    expectations: tuple[ExpectationResult, ...] = ()
    sheets: tuple[str, ...] | None = None
    """The worksheets that were read. None marks a receipt of the first release."""
    last_unrun: str | None = None
    """The id of the last row, if this is a planned sheet whose last rows are still blank."""
    restores: tuple[str, ...] = ()
    """The hashes of the files whose rows a damaged batch had lost, and which this reading brought back."""
    suites_sha256: str | None = None
    """The hash of the custom suites, if they quarantined rows. When it changes, the file is read again."""
    recording: str | None = None
    """The parts of a split bag that were read as one recording share this id."""
    follows: str | None = None
    """Identifies the part of a split bag that was read before this one, so that their border is examined only once."""

    @property
    def skipped_protobuf(self) -> bool:
        """Whether a release that could not decode Protobuf left out topics of the file. It is then read again."""
        return any("encoded as 'protobuf'" in note for note in self.notes)

    @property
    def account(self) -> str:
        """The sum that shows that none of the file's rows was lost."""
        kind = "a log" if self.kind == "log" else self.kind
        return describe_totals([self], qualifier=f" of {kind}")

    @property
    def may_have_lost_repeats(self) -> bool:
        """Whether an earlier release read the file, and may have taken repeated events in it for duplicates."""
        return self.kind == "incidents" and self.duplicates > 0 and self.unread_columns is None

    @property
    def is_of_first_release(self) -> bool:
        """Whether the first release of simgate wrote this receipt."""
        return self.sheets is None


def row_totals(receipts: Sequence[Receipt]) -> dict[str, int]:
    """Return the sum of each of the receipts' counts of rows, by its name."""
    names = ("rows", "taken", "duplicates", "skipped", "quarantined")
    return {name: sum(getattr(receipt, name) for receipt in receipts) for name in names}


def describe_totals(receipts: Sequence[Receipt], qualifier: str = "") -> str:
    """Return the sum that shows that no row was lost, as in '9 rows = 8 taken + ... + 1 quarantined'."""
    totals = row_totals(receipts)
    units = {receipt.unit for receipt in receipts}
    skip_reasons = ", or ".join(reason for unit, reason in _SKIP_REASONS.items() if unit in units)
    rows = f"{totals['rows']:,} rows and messages" if len(units) > 1 else count(totals["rows"], units.pop())
    duplicates = count(totals["duplicates"], "duplicate")
    return (
        f"{rows}{qualifier} = {totals['taken']:,} taken + {duplicates} + {totals['skipped']:,} skipped {skip_reasons} "
        f"+ {totals['quarantined']:,} quarantined"
    )
