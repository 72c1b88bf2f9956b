"""Files and worksheets that came in and were not read. Each counts until it is read or a person dismisses it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from simgate.fleet.receipts import Receipt
from simgate.fleet.records import Dismissal
from simgate.system.hashing import hash_value
from simgate.workspace.storage import RecordPart

_FIRST_RELEASE_NOTE = "Sheets not read: "
"""How the first release's receipts named the worksheets that it left out."""


class UnreadFile(RecordPart):
    cause: Literal["refused", "left_alone", "worksheet", "lost"]
    """`lost` is a file that was read, and whose rows a damaged batch has lost."""
    source: str
    sha256: str
    sheet: str | None = None
    cells_sha256: str | None = None
    """Of a worksheet, so that its dismissal outlasts a change to the rest of its workbook."""
    rows: int = 0
    """Of a lost file."""
    batch: int
    reason: str

    @property
    def key(self) -> str:
        """What a dismissal names. Other content under the same name needs a dismissal of its own."""
        return self.cells_sha256 or self.sha256

    @property
    def place(self) -> str:
        return f"{self.source}, sheet {self.sheet}" if self.sheet else self.source


def first_release_worksheets(receipts: Iterable[Receipt]) -> Iterator[UnreadFile]:
    """Yield the worksheets that the first release left out, of which it only made a note."""
    for receipt in receipts:
        notes = receipt.notes if receipt.is_of_first_release else ()
        listed = [note.removeprefix(_FIRST_RELEASE_NOTE)[:-1] for note in notes if note.startswith(_FIRST_RELEASE_NOTE)]
        for sheet in listed[0].split(", ") if listed else ():
            yield UnreadFile(
                cause="worksheet",
                source=receipt.source,
                sha256=receipt.sha256,
                sheet=sheet,
                cells_sha256=hash_value([receipt.sha256, sheet]),
                batch=receipt.batch,
                reason="it was left out",
            )


def still_unread(
    noted: Sequence[UnreadFile], receipts: Sequence[Receipt], dismissals: Sequence[Dismissal]
) -> list[UnreadFile]:
    """Return the last version of each, unless it has been read or dismissed. Deleting the file changes nothing."""
    if not noted:
        return []
    dismissed = {dismissal.sha256 for dismissal in dismissals if dismissal.what == "unread"}
    restored = {sha256 for receipt in receipts for sha256 in receipt.restores}
    readings = defaultdict(list)
    for receipt in receipts:
        readings[receipt.sha256].append(receipt)
        readings[receipt.source].append(receipt)

    def is_read(unread: UnreadFile) -> bool:
        if unread.cause == "lost":
            return unread.sha256 in restored
        related = (*readings[unread.sha256], *readings[unread.source])
        return any(_reads(receipt, unread) for receipt in related)

    latest = {(unread.source, unread.sheet, unread.cause == "lost" and unread.sha256): unread for unread in noted}
    return [unread for unread in latest.values() if unread.key not in dismissed and not is_read(unread)]


def _reads(receipt: Receipt, unread: UnreadFile) -> bool:
    """Say whether a reading was of the same content, or of a later version of the file."""
    is_later_version = receipt.source == unread.source and receipt.batch > unread.batch
    if receipt.sha256 != unread.sha256 and not is_later_version:
        return False
    if unread.sheet is None:
        return True
    if receipt.sheets is None:
        return all(other.sheet != unread.sheet for other in first_release_worksheets([receipt]))
    return unread.sheet in receipt.sheets
