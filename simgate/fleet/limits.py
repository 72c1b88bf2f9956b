"""The largest inputs that simgate reads. Each limit is far above real use, and makes a wrong file fail fast."""

from simgate.errors import InputError

FILE_BYTES = 64 << 30
UNPACKED_BYTES = 64 << 30
PACKING_RATIO = 500
"""Unpacked bytes for each packed byte, checked past the first 64 MiB. Real tables pack 5 to 50 times."""
IN_MEMORY_BYTES = 512 << 20
"""The size of what cannot be streamed: a JSON document, or an unpacked workbook."""
COMPANION_BYTES = 16 << 20
"""The size of a dataset's info.json, or of a bag's metadata.yaml."""
LINE_BYTES = 4 << 20
COLUMNS = 10_000
SHEET_CELLS = 50_000_000
NESTING = 32
RECORDS = 1_000_000
"""Trials, incidents or quarantined rows in one file."""
FINDINGS = 100_000
"""Findings of the detectors in a million samples of a log."""
ROBOTS = 10_000
"""Robots in one log."""

_RATIO_CHECKED_ABOVE_BYTES = 64 << 20


def check(amount: int, limit: int, what: str, advice: str = "Split it into smaller files.") -> None:
    """Refuse a file that has more than `limit` of `what`. The caller adds the file's name to the message."""
    if amount > limit:
        raise InputError(f"it has more than {limit:,} {what}, which is the limit. {advice}")


def check_unpacked(unpacked_bytes: int, packed_bytes: int, limit: int = UNPACKED_BYTES) -> None:
    """Refuse a file that unpacks to more than `limit` bytes, or to far more than its packed size."""
    check(unpacked_bytes, limit, "bytes when unpacked")
    if unpacked_bytes > _RATIO_CHECKED_ABOVE_BYTES:
        ratio = unpacked_bytes // max(packed_bytes, 1)
        check(ratio, PACKING_RATIO, "bytes for each packed byte", "Unpack it first.")
