"""What became of each file that ingest was given."""

from collections.abc import Sequence
from datetime import datetime

from simgate.fleet.contract import ExpectationResult
from simgate.system.text import count
from simgate.workspace.storage import RecordPart

_SKIPS = {"row": "as blank or total", "message": "as on topics not read"}


class Receipt(RecordPart):
    """What became of one file. rows = taken + duplicates + skipped + quarantined."""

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
    expectations: tuple[ExpectationResult, ...] = ()
    sheets: tuple[str, ...] | None = None
    """The worksheets that were read. None marks a receipt of the first release."""
    last_unrun: str | None = None
    """On a planned sheet whose last rows are still blank: the id of the very last."""
    restores: tuple[str, ...] = ()
    """The hashes of the files whose rows a damaged batch had lost, and which this reading brought back."""

    @property
    def account(self) -> str:
        return account([self], f" of {'a log' if self.kind == 'log' else self.kind}")

    @property
    def is_of_first_release(self) -> bool:
        return self.sheets is None


def account(receipts: Sequence[Receipt], of: str = "") -> str:
    """Return the sum that shows that no row was lost."""
    rows, taken, duplicates, skipped, quarantined = (
        sum(getattr(receipt, name) for receipt in receipts)
        for name in ("rows", "taken", "duplicates", "skipped", "quarantined")
    )
    units = {receipt.unit for receipt in receipts}
    skips = ", or ".join(reason for unit, reason in _SKIPS.items() if unit in units)
    counted = f"{rows:,} rows and messages" if len(units) > 1 else count(rows, units.pop())
    return (
        f"{counted}{of} = {taken:,} taken + {count(duplicates, 'duplicate')} + {skipped:,} skipped {skips} "
        f"+ {quarantined:,} quarantined"
    )
