"""Track the files and worksheets that arrived and were not read. Each blocks `ship` until it is read or dismissed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from simgate.fleet.receipts import Receipt
from simgate.fleet.records import Dismissal
from simgate.system.hashing import hash_value
from simgate.workspace.storage import RecordPart

_FIRST_RELEASE_NOTE = "Sheets not read: "
"""How the first release's receipts named the worksheets that it left out."""


class UnreadFile(RecordPart):
    """A file or a worksheet that may contain evidence, and whose rows are not in the store."""

    cause: Literal["refused", "left_alone", "worksheet", "lost"]
    """`lost` is a file that was read, and whose rows a damaged batch has lost."""
    source: str
    sha256: str
    sheet: str | None = None
    cells_sha256: str | None = None
    """The hash of a worksheet's cells, so that its dismissal outlasts a change to the rest of its workbook."""
    rows: int = 0
    """How many rows a lost file had."""
    batch: int
    reason: str

    @property
    def key(self) -> str:
        """The hash that a dismissal names. Other content under the same name needs a dismissal of its own."""
        return self.cells_sha256 or self.sha256

    @property
    def place(self) -> str:
        """The file and the worksheet, in words."""
        return f"{self.source}, sheet {self.sheet}" if self.sheet else self.source


def unread_worksheets(receipt: Receipt, cell_hashes: Mapping[str, str]) -> Iterator[UnreadFile]:
    """Yield the worksheets that a reading left out. `cell_hashes` has the hash of each one's cells, by its name."""
    sheets_read = ", ".join(receipt.sheets or ())
    for sheet, cells_sha256 in cell_hashes.items():
        yield UnreadFile(
            cause="worksheet",
            source=receipt.source,
            sha256=receipt.sha256,
            sheet=sheet,
            cells_sha256=cells_sha256,
            batch=receipt.batch,
            reason=f"only the sheet {sheets_read} was read",
        )


def first_release_worksheets(receipts: Iterable[Receipt]) -> Iterator[UnreadFile]:
    """Yield the worksheets that the first release left out, of which it only made a note."""
    for receipt in receipts:
        for sheet in _sheets_in_first_release_note(receipt):
            yield UnreadFile(
                cause="worksheet",
                source=receipt.source,
                sha256=receipt.sha256,
                sheet=sheet,
                cells_sha256=hash_value([receipt.sha256, sheet]),
                batch=receipt.batch,
                reason="it was left out",
            )


def _sheets_in_first_release_note(receipt: Receipt) -> list[str]:
    if receipt.is_of_first_release:
        for note in receipt.notes:
            if note.startswith(_FIRST_RELEASE_NOTE):
                return note.removeprefix(_FIRST_RELEASE_NOTE).removesuffix(".").split(", ")
    return []


def still_unread(
    recorded: Sequence[UnreadFile], receipts: Sequence[Receipt], dismissals: Sequence[Dismissal]
) -> list[UnreadFile]:
    """Return the last version of each recorded file or worksheet, unless it has since been read or dismissed.

    Deleting the file changes nothing.
    """
    if not recorded:
        return []
    dismissed = {dismissal.sha256 for dismissal in dismissals if dismissal.what == "unread"}
    restored = {sha256 for receipt in receipts for sha256 in receipt.restores}
    receipts_by_hash_or_name = defaultdict(list)
    for receipt in receipts:
        receipts_by_hash_or_name[receipt.sha256].append(receipt)
        receipts_by_hash_or_name[receipt.source].append(receipt)

    def has_been_read(unread: UnreadFile) -> bool:
        if unread.cause == "lost":
            return unread.sha256 in restored
        related = receipts_by_hash_or_name[unread.sha256] + receipts_by_hash_or_name[unread.source]
        return any(_covers(receipt, unread) for receipt in related)

    latest = {}
    for unread in recorded:
        lost_version = unread.sha256 if unread.cause == "lost" else None  # Each lost version counts by itself.
        latest[unread.source, unread.sheet, lost_version] = unread
    return [unread for unread in latest.values() if unread.key not in dismissed and not has_been_read(unread)]


def _covers(receipt: Receipt, unread: UnreadFile) -> bool:
    """Return whether a reading included the unread part, in the same content or in a later version of the file."""
    is_later_version = receipt.source == unread.source and receipt.batch > unread.batch
    if receipt.sha256 != unread.sha256 and not is_later_version:
        return False
    if unread.sheet is None:
        return True
    if receipt.sheets is None:
        return unread.sheet not in _sheets_in_first_release_note(receipt)
    return unread.sheet in receipt.sheets
