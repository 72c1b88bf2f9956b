"""Work out which rows are still in quarantine.

A later version of a file replaces that file's rows in quarantine. But a row that may be an adverse result leaves only
when a later reading resolves it or a person dismisses it, so deleting it from the file changes nothing. The same goes
for every trial or incident that failed a custom suite: see `suite_quarantine`.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import polars as pl

from simgate.fleet.receipts import Receipt
from simgate.fleet.records import RESOLVED, ROW_LABELS, Dismissal

_Row = dict[str, Any]

FAILED_SUITE = pl.col("outcome").is_not_null()
"""True for a trial or an incident that a custom suite quarantined."""
_MAY_BE_FAILED_TRIAL = pl.col("may_be_trial") & pl.col("success").ne_missing(True)
_MAY_BE_ADVERSE = (_MAY_BE_FAILED_TRIAL | pl.col("may_be_severe") | FAILED_SUITE).fill_null(False)
_READING = pl.format("{}/{}", "batch", "source_sha256")
"""The reading that a row came from, as `_reading_key` gives it for a receipt."""
_PLACE = ["source_sha256", "sheet", "row"]


def still_quarantined(
    rows: pl.DataFrame, resolved: pl.DataFrame, receipts: Sequence[Receipt], dismissals: Sequence[Dismissal]
) -> pl.DataFrame:
    """Return the rows that are in quarantine today, out of all the `rows` that ever were."""
    if rows.is_empty():
        return rows
    rows = _drop_dismissed(rows, receipts, dismissals)
    current, cleared = _classify_readings(receipts)
    rows = rows.filter(_READING.is_in(current) | (_MAY_BE_ADVERSE & ~_READING.is_in(cleared)))
    rows = rows.join(resolved, on=list(RESOLVED.columns), how="anti", nulls_equal=True, maintain_order="left")
    return rows.unique(_PLACE, keep="last", maintain_order=True)


def _drop_dismissed(rows: pl.DataFrame, receipts: Sequence[Receipt], dismissals: Sequence[Dismissal]) -> pl.DataFrame:
    """Drop the rows that had been quarantined when their file was dismissed. Nobody signed for later ones."""
    dismissed_at = {dismissal.sha256: dismissal.at for dismissal in dismissals if dismissal.what == "rows"}
    if not dismissed_at:
        return rows
    signed_readings = [
        _reading_key(receipt)
        for receipt in receipts
        if receipt.sha256 in dismissed_at and receipt.taken_at <= dismissed_at[receipt.sha256]
    ]
    signed_places = rows.filter(_READING.is_in(signed_readings)).select(_PLACE)
    return rows.join(signed_places, on=_PLACE, how="anti", nulls_equal=True, maintain_order="left")


def _classify_readings(receipts: Sequence[Receipt]) -> tuple[set[str], set[str]]:
    """Return the readings that no later one has replaced, and those that the first release cleared.

    When the first release replaced a reading, it cleared all of its rows, adverse ones too.
    """
    current: dict[str, Receipt] = {}
    versions_by_name: dict[str, set[str]] = defaultdict(set)
    cleared = set()
    for receipt in receipts:
        replaced = {receipt.sha256} & current.keys()
        for sha256 in versions_by_name[receipt.source] & current.keys():
            earlier_good_rows = current[sha256].taken + current[sha256].duplicates
            # A file that reuses a name and shares no row is another file, and replaces nothing.
            if receipt.duplicates or not earlier_good_rows:
                replaced.add(sha256)
        for sha256 in replaced:
            earlier = current.pop(sha256)
            if receipt.is_of_first_release:
                cleared.add(_reading_key(earlier))
        current[receipt.sha256] = receipt
        versions_by_name[receipt.source].add(receipt.sha256)
    return {_reading_key(receipt) for receipt in current.values()}, cleared


def _reading_key(receipt: Receipt) -> str:
    return f"{receipt.batch}/{receipt.sha256}"


def find_resolved(in_quarantine: pl.DataFrame, rows_read: pl.DataFrame, source: str, sha256: str) -> pl.DataFrame:
    """Return the rows in quarantine that a reading resolves, by accepting them or by quarantining them again.

    `rows_read` has each row's `sheet`, `row`, ROW_LABELS, `outcome` and `may_be_severe`, and `is_new` if it is no
    duplicate of a stored row.
    """
    adverse = in_quarantine.filter(_MAY_BE_ADVERSE)
    of_this_file = adverse.filter(source_sha256=sha256)
    read_again = of_this_file.filter(~FAILED_SUITE).join(rows_read, on=["sheet", "row"], how="semi", nulls_equal=True)
    released = _with_unchanged_outcome(of_this_file.filter(FAILED_SUITE), rows_read)

    # A row of other content can come back in a file of the same name or, if it has an id, in any file.
    can_come_back = (pl.col("source") == source) | pl.col("ref").is_not_null()
    by_known_labels = defaultdict(list)
    for row in adverse.filter(pl.col("source_sha256") != sha256, can_come_back).iter_rows(named=True):
        known_labels = [name for name in ROW_LABELS if row[name] is not None]
        if row["may_be_trial"] and row["may_be_severe"] and row["outcome"] is None:
            known_labels.append("may_be_severe")  # A trial that reports harm is released only by one that still does.
        outcome = _outcome_labels(row)
        by_known_labels[(*known_labels, *outcome)].append(row | outcome)

    corrected = []
    unpaired = [row | _outcome_labels(row) for row in rows_read.iter_rows(named=True)] if by_known_labels else []
    # The rows of which most is known choose first.
    for labels in sorted(by_known_labels, key=lambda labels: (-len(labels), labels)):
        paired, unpaired = _pair_by_labels(by_known_labels[labels], unpaired, labels)
        corrected += paired
    return pl.concat([RESOLVED.conform(read_again), RESOLVED.of(released + corrected)])


def _outcome_labels(row: _Row) -> dict[str, str]:
    """Return a row's `outcome` as further labels, which the row that releases it must have too."""
    outcome = json.loads(row["outcome"] or "{}")
    return {f"outcome.{name}": value for name, value in outcome.items()}


def _with_unchanged_outcome(quarantined: pl.DataFrame, rows_read: pl.DataFrame) -> list[_Row]:
    """Return the quarantined rows that were read again in the same place, and still report what they did."""
    pairs = quarantined.join(rows_read.select("sheet", "row", now="outcome"), on=["sheet", "row"], nulls_equal=True)
    return [
        row
        for row in pairs.drop_nulls("now").iter_rows(named=True)
        if json.loads(row["outcome"]).items() <= json.loads(row["now"]).items()
    ]


def _pair_by_labels(
    quarantined: list[_Row], rows_read: list[_Row], labels: tuple[str, ...]
) -> tuple[list[_Row], list[_Row]]:
    """Pair rows that agree in these labels, one to one. Return the paired quarantined rows and the unpaired others."""

    def key_of(row: _Row) -> tuple[object, ...]:
        return tuple(row.get(name) for name in labels)

    knows_outcome = "success" in labels or any(label.startswith("outcome.") for label in labels)
    accepts_duplicate = "ref" in labels and knows_outcome
    needed = Counter(key_of(row) for row in quarantined)
    available: Counter[tuple[object, ...]] = Counter()
    unpaired = []
    for row in rows_read:
        key = key_of(row)
        if available[key] < needed[key] and (row["is_new"] or accepts_duplicate):
            available[key] += 1
        else:
            unpaired.append(row)

    paired = []
    for row in quarantined:
        key = key_of(row)
        if available[key]:
            available[key] -= 1
            paired.append(row)
    return paired, unpaired
