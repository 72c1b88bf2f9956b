"""The most that simgate takes in. Each is far above real use, and is there so that a wrong file fails fast."""

from simgate.errors import InputError

FILE_BYTES = 64 << 30
UNPACKED_BYTES = 64 << 30
PACKING_RATIO = 500
"""Checked past the first 64 MiB. Real tables pack 5 to 50 times."""
IN_MEMORY_BYTES = 512 << 20
"""For what cannot be streamed: a JSON document, or an unpacked workbook."""
COMPANION_BYTES = 16 << 20
"""A dataset's info.json, or a bag's metadata.yaml."""
LINE_BYTES = 4 << 20
COLUMNS = 10_000
SHEET_CELLS = 50_000_000
NESTING = 32
RECORDS = 1_000_000
"""Trials, incidents or quarantined rows in one file."""
FINDINGS = 100_000
"""What the detectors find in a million samples of a log."""
ROBOTS = 10_000
"""In one log."""


def check(found: int, limit: int, what: str, advice: str = "Split it into smaller files.") -> None:
    if found > limit:
        raise InputError(f"it has more than {limit:,} {what}, which is the limit. {advice}")


def check_unpacked(unpacked: int, packed: int, limit: int = UNPACKED_BYTES) -> None:
    check(unpacked, limit, "bytes when unpacked")
    if unpacked > 64 << 20:
        check(unpacked // max(packed, 1), PACKING_RATIO, "bytes for each packed byte", "Unpack it first.")
