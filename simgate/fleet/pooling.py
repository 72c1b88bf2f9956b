"""Parse and check many small sheets as one batch, with exactly the results of doing so one by one.

A call to polars costs about as much for one row as for a thousand, and a sheet needs dozens of calls. So sheets that
share their headers, layout and mapping are put in a pool. Two things keep each sheet's result its own:

- Sheets are parsed together only if each alone would lead to the same guesses, such as the order of its dates.
- A sheet that needs a decision of its own, such as one with a bad row, leaves the pool and is checked alone.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import polars as pl

from simgate.fleet.contract import ExpectationResult
from simgate.fleet.filler import keep_records
from simgate.fleet.parsing import column_guesses, drop_filler, is_blank_or_header, parse_batch
from simgate.fleet.table_reading import (
    IS_FILLED_IN,
    RowCollector,
    as_good_rows,
    check_contract,
    drop_unlabelled_total,
    with_other_columns,
)

_MAX_ROWS = 1_000
"""A longer sheet gains nothing from a pool."""
_MEMBER = "#member"
"""The column that says which of the pool's sheets a row came from."""


@dataclass(frozen=True)
class _Span:
    """The rows of one sheet in a batch."""

    member: int
    offset: int
    length: int

    @property
    def last(self) -> int:
        return self.offset + self.length - 1


def check_together(collectors: Sequence[RowCollector]) -> None:
    """Finish each collector that can share the work with others. The rest are left as they were."""
    pools: dict[Hashable, list[RowCollector]] = defaultdict(list)
    for collector in collectors:
        is_one_small_sheet = len(collector.loaded) == 1 and len(collector.loaded[0].cells) <= _MAX_ROWS
        if is_one_small_sheet and not collector.has_suite:
            pools[_pool_key(collector)].append(collector)
    for members in pools.values():
        if len(members) > 1:
            _Pool(members).check()


def _pool_key(collector: RowCollector) -> Hashable:
    """Return all that decides how a sheet's rows are read, besides their cells."""
    table = collector.loaded[0]
    column_types = tuple(table.cells.dtypes)
    return table.sheet.name, tuple(table.sheet.headers), column_types, repr(table.layout), collector.mapping.sha256


class _Pool:
    """Sheets with the same `_pool_key`."""

    def __init__(self, members: list[RowCollector]) -> None:
        self._members = members
        self._sheet = members[0].loaded[0].sheet
        self._layout = members[0].loaded[0].layout
        self._mapping = members[0].mapping
        self._vocabulary = members[0].vocabulary

    def check(self) -> None:
        records = self._records()
        if records.is_empty():
            return
        guesses = column_guesses(records, self._layout, self._mapping, records[_MEMBER])
        for _, batch in records.group_by(guesses, maintain_order=True):
            self._check_batch(batch)

    def _records(self) -> pl.DataFrame:
        """Return the rows of all sheets, without filler. Each sheet's rows stay together and in order."""
        headers = self._sheet.headers
        layout = self._layout
        parts = [member.loaded[0].cells for member in self._members]
        members = pl.Series(_MEMBER, [index for index, part in enumerate(parts) for _ in range(len(part))], pl.Int64)
        cells = pl.concat(parts, rechunk=True).with_columns(members)
        cells = cells.filter(~is_blank_or_header(cells, headers, layout.read_columns))
        plain = drop_filler(cells, headers, layout.read_columns, layout.free_text_columns)

        # Whether a row is really a total or a comment depends on the other rows of its own sheet.
        with_labels = sorted(Counter(cells[_MEMBER]) - Counter(plain[_MEMBER]))
        records = [plain.filter(~pl.col(_MEMBER).is_in(with_labels))]
        for member in with_labels:
            kept = keep_records(parts[member], headers, layout, self._mapping)
            records.append(kept.with_columns(pl.lit(member, pl.Int64).alias(_MEMBER)))
        return pl.concat(records, rechunk=True)

    def _check_batch(self, batch: pl.DataFrame) -> None:
        """Parse and check sheets that lead to the same guesses, and finish those whose rows are all good."""
        cells = batch.drop(_MEMBER)
        rows = parse_batch(cells, self._layout, self._mapping)
        reasons, results = check_contract(rows, self._sheet, self._layout)
        described = with_other_columns(rows, cells, self._sheet, self._layout, self._vocabulary)
        good_rows = as_good_rows(described, cells, self._sheet)

        spans = _spans_of(batch[_MEMBER])
        to_check_alone = set(batch[_MEMBER].filter(reasons.is_not_null()))
        if self._layout.kind == "trials":
            to_check_alone |= _with_rows_to_drop(rows, spans)
        passes_by_length = {length: _all_passed(results, length) for length in {span.length for span in spans}}
        for span in spans:
            if span.member not in to_check_alone:
                member = self._members[span.member]
                member.finish_with(good_rows.slice(span.offset, span.length), passes_by_length[span.length])


def _spans_of(members: pl.Series) -> list[_Span]:
    spans = []
    offset = 0
    for run in members.rle():
        spans.append(_Span(member=run["value"], offset=offset, length=run["len"]))
        offset += run["len"]
    return spans


def _with_rows_to_drop(trials: pl.DataFrame, spans: list[_Span]) -> set[int]:
    """Return the sheets that end with a planned trial that was not run, or with a total that has no label."""
    is_filled_in = trials.select(IS_FILLED_IN).to_series().to_list()
    members = set()
    for span in spans:
        without_total = drop_unlabelled_total(trials.slice(span.offset, span.length))
        if not is_filled_in[span.last] or len(without_total) < span.length:
            members.add(span.member)
    return members


def _all_passed(results: list[ExpectationResult], rows: int) -> list[ExpectationResult]:
    """Return the results of the same rules for a sheet whose rows all pass them."""
    return [result.model_copy(update={"rows": rows, "unexpected": 0}) for result in results]
