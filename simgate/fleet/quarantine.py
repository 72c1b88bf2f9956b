"""Which rows are still in quarantine.

A later version of a file replaces its rows there. But a row that may be bad news leaves only when a reading mends it
or a person dismisses it, so deleting it from the file changes nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import polars as pl

from simgate.fleet.receipts import Receipt
from simgate.fleet.records import MENDED, ROW_LABELS, Dismissal

_MAY_BE_BAD_NEWS = ((pl.col("may_be_trial") & pl.col("success").ne_missing(True)) | pl.col("may_be_severe")).fill_null(
    False
)
_PLACE = ["source_sha256", "sheet", "row"]


def standing_rows(
    rows: pl.DataFrame, mended: pl.DataFrame, receipts: Sequence[Receipt], dismissals: Sequence[Dismissal]
) -> pl.DataFrame:
    """`rows` are all that were ever quarantined."""
    if rows.is_empty():
        return rows
    latest, cleared = _readings(receipts)
    reading = pl.format("{}/{}", "batch", "source_sha256")
    dismissed = [dismissal.sha256 for dismissal in dismissals if dismissal.what == "rows"]
    rows = rows.filter(
        reading.is_in(latest) | (_MAY_BE_BAD_NEWS & ~reading.is_in(cleared)),
        ~pl.col("source_sha256").is_in(dismissed),
    )
    rows = rows.join(mended, on=list(MENDED.columns), how="anti", nulls_equal=True, maintain_order="left")
    return rows.unique(_PLACE, keep="last", maintain_order=True)


def _readings(receipts: Sequence[Receipt]) -> tuple[set[str], set[str]]:
    """Return the readings that no later one has replaced, and those that the first release replaced whole."""
    latest: dict[str, Receipt] = {}
    versions: dict[str, set[str]] = defaultdict(set)
    cleared = []
    for receipt in receipts:
        replaced = {receipt.sha256} & latest.keys()
        for earlier in versions[receipt.source] & latest.keys():
            # A file that reuses a name and shares no row is another file, and replaces nothing.
            if receipt.duplicates or not latest[earlier].taken + latest[earlier].duplicates:
                replaced.add(earlier)
        for earlier in replaced:
            gone = latest.pop(earlier)
            if receipt.is_of_first_release:
                cleared.append(gone)
        latest[receipt.sha256] = receipt
        versions[receipt.source].add(receipt.sha256)
    return set(map(_name, latest.values())), set(map(_name, cleared))


def _name(receipt: Receipt) -> str:
    return f"{receipt.batch}/{receipt.sha256}"


def find_mended(standing: pl.DataFrame, read: pl.DataFrame, source: str, sha256: str) -> pl.DataFrame:
    """Return the rows in quarantine that a reading accounts for, by taking them or by quarantining them anew.

    `read` has each row's `sheet`, `row` and ROW_LABELS, and `is_new` where it is no duplicate of one on record.
    """
    waiting = standing.filter(_MAY_BE_BAD_NEWS)
    reread = waiting.filter(source_sha256=sha256).join(read, on=["sheet", "row"], how="semi", nulls_equal=True)
    others = waiting.filter(
        pl.col("source_sha256") != sha256, (pl.col("source") == source) | pl.col("ref").is_not_null()
    )
    by_labels = defaultdict(list)
    for row in others.iter_rows(named=True):
        by_labels[tuple(name for name in ROW_LABELS if row[name] is not None)].append(row)
    mended = []
    unused = list(read.iter_rows(named=True)) if by_labels else []
    for labels in sorted(by_labels, key=lambda labels: (-len(labels), labels)):  # The best known rows choose first.
        unused, matched = _match(by_labels[labels], unused, labels)
        mended += matched
    return pl.concat([MENDED.conform(reread), MENDED.of(mended)])


def _match(
    waiting: list[dict[str, Any]], read: list[dict[str, Any]], labels: tuple[str, ...]
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Pair rows that agree in these labels, each once. Return the read rows left over, and the waiting ones paired."""
    may_be_on_record = "ref" in labels and "success" in labels
    wanted = Counter(tuple(row[name] for name in labels) for row in waiting)
    paired: Counter[tuple[object, ...]] = Counter()
    unused = []
    for row in read:
        key = tuple(row[name] for name in labels)
        if paired[key] < wanted[key] and (row["is_new"] or may_be_on_record):
            paired[key] += 1
        else:
            unused.append(row)
    matched = []
    for row in waiting:
        key = tuple(row[name] for name in labels)
        if paired[key]:
            paired[key] -= 1
            matched.append(row)
    return unused, matched
