"""Drop a table's filler rows, but never a trial or an incident that only shares a word with a total or a comment."""

import re
from itertools import combinations
from typing import Any

import polars as pl

from simgate.fleet.layout import TableLayout
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.parsing import (
    LABEL_OF_TOTAL,
    PROBLEM_PREFIX,
    drop_filler,
    drop_log_filler,
    is_blank_or_header,
    parse_batch,
)
from simgate.fleet.tables.base import FLAW, ROW

_Row = dict[str, Any]

_FIGURE = re.compile(r"(?i)(?:[-\d.,%/()\s]|out of|of)*(?:incidents?|reports?|events?|trials?|rows?)?")
"""Matches what a totals row has beside its label, such as 17, 17/20 (85%) or 3 incidents."""
_GROUPING_FIELDS = ("checkpoint", "task", "stratum", "robot", "session", "time")
_RATE_ROUNDING = 0.01
"""How far a total's rate may lie from that of its parts, when all are rounded to two decimals."""
_NOT_A_SUM = (
    "it is labelled like a total or a comment, but its counts are not the sum of other rows. "
    "Correct the total, or change the label"
)


def keep_records(batch: pl.DataFrame, headers: list[str], layout: TableLayout, mapping: SourceMapping) -> pl.DataFrame:
    """Return the batch without its blank rows, comments, totals and repeats of the header.

    A row of counts that is labelled like a total and sums nothing gets a FLAW, since only a person can tell what it is.
    """
    if layout.kind == "log":
        plain = drop_log_filler(batch, headers, layout)
    else:
        plain = drop_filler(batch, headers, layout.read_columns, layout.free_text_columns)
    if len(plain) == len(batch):
        return batch
    is_plain = pl.col(ROW).is_in(plain[ROW].implode())
    labelled = batch.filter(~is_plain, ~is_blank_or_header(batch, headers, layout.read_columns))
    if labelled.is_empty():
        return plain

    record_rows = []
    counted = []
    texts = labelled.select(pl.col(str(index)).cast(pl.String).str.strip_chars() for index in range(len(headers)))
    for cells, row in zip(texts.iter_rows(), parse_batch(labelled, layout, mapping).iter_rows(named=True), strict=True):
        labelled_row = _LabelledRow(cells, row, layout)
        if labelled_row.is_record():
            record_rows.append(row[ROW])
        elif _counts_trials_of_a_checkpoint(row):
            hides_no_failure = labelled_row.is_comment() and not row["failures"] and row["successes"] == row["trials"]
            if not hides_no_failure:
                counted.append(row)
    is_record = is_plain | pl.col(ROW).is_in(record_rows)
    if not counted:
        return batch.filter(is_record)

    is_doubtful = pl.col(ROW).is_in(_rows_that_sum_nothing(counted, batch.filter(is_record), layout, mapping))
    flaw = pl.coalesce(FLAW, pl.when(is_doubtful).then(pl.lit(_NOT_A_SUM)))
    return batch.filter(is_record | is_doubtful).with_columns(flaw.alias(FLAW))


class _LabelledRow:
    """A row that starts with # or has the label of a total, as the file gives it and parsed into fields."""

    def __init__(self, cells: tuple[str | None, ...], fields: _Row, layout: TableLayout) -> None:
        self._cells = [cell or "" for cell in cells]
        self._fields = fields
        self._layout = layout
        self._filled = [index for index, cell in enumerate(cells) if cell]

    def is_record(self) -> bool:
        """Return whether the row is a sample of a log, reports an incident, or states an outcome of its own."""
        if self._layout.kind == "log":
            return self._fields["time"] is not None
        if self._layout.kind == "incidents":
            return self._reports_an_incident()
        return self._states_an_outcome()

    def is_comment(self) -> bool:
        """Return whether the row starts with #."""
        return self._cells[0].startswith("#")

    def _reports_an_incident(self) -> bool:
        if self._fields["time"] is not None and not self._starts_with_label():
            return True
        if any(self._has_words(name) for name in ("type", "code", "description")):
            return True
        if self.is_comment() and 0 in self._columns("description"):
            return True
        # The label itself may be what happened, as in the type "slip total".
        starts_with_report = any(self._filled[0] in self._columns(name) for name in ("type", "code", "description"))
        return starts_with_report and (self._fields["time"] is not None or self._fields["severity"] is not None)

    def _states_an_outcome(self) -> bool:
        fields = self._fields
        may_be_filler = self.is_comment() or self._starts_with_label()
        if fields["success"] == "true":
            return not may_be_filler  # In doubt, a row never adds a success.
        if fields["success"] is not None:
            return not self._may_be_sum_of_outcomes()
        if may_be_filler:
            return False
        has_own_id = bool(self._cell("id")) and not re.search(LABEL_OF_TOTAL, self._cell("id"))
        has_unreadable_outcome = bool(fields.get(PROBLEM_PREFIX + "success")) and self._has_words("success")
        is_single_trial = has_own_id and fields["successes"] is None
        return is_single_trial or has_unreadable_outcome or self._has_words("code")

    def _may_be_sum_of_outcomes(self) -> bool:
        """Return whether a 0 under `success` is its column's sum or mean. In doubt, it is a failure."""
        if not self._cell("success")[:1].isdigit() or not self._starts_with_label():
            return False
        has_only_figures = all(_FIGURE.fullmatch(self._cells[index]) for index in self._filled[1:])
        return has_only_figures and not (self._fields["checkpoint"] or self._fields["checkpoint_sha256"])

    def _starts_with_label(self) -> bool:
        return bool(re.search(LABEL_OF_TOTAL, self._cells[self._filled[0]]))

    def _has_words(self, name: str) -> bool:
        """Return whether a field has more than a figure, in a cell after the row's first."""
        indices = [index for index in self._columns(name) if index in self._filled[1:]]
        return any(not _FIGURE.fullmatch(self._cells[index]) for index in indices)

    def _columns(self, name: str) -> list[int]:
        return self._layout.columns.get(name, [])

    def _cell(self, name: str) -> str:
        indices = self._columns(name)
        return self._cells[indices[0]] if indices else ""


def _counts_trials_of_a_checkpoint(row: _Row) -> bool:
    if "successes" not in row:
        return False
    checkpoint = row["checkpoint_sha256"] or row["checkpoint"]
    has_whole_counts = not (row["successes"] or 0) % 1 and (row["trials"] or row["failures"])
    return bool(has_whole_counts and checkpoint and "total" not in checkpoint.lower())


def _rows_that_sum_nothing(
    counted: list[_Row], records: pl.DataFrame, layout: TableLayout, mapping: SourceMapping
) -> list[int]:
    """Return the numbers of the `counted` rows whose counts follow from no group of the `records`."""
    if records.is_empty():
        return [row[ROW] for row in counted]
    parts = _with_counts(parse_batch(records, layout, mapping)).with_columns(rows=1.0)
    group_sums = _sums_of_groups(parts)
    row_numbers = []
    for row in counted:
        successes, trials = _with_counts(pl.DataFrame([row])).select("successes", "trials").row(0)
        tolerance = 0 if row["successes"] is not None else _RATE_ROUNDING * trials
        sums = pl.concat([group_sums, _sums_of_neighbours(parts, row[ROW])])
        matches = sums.filter((pl.col("successes") - successes).abs() <= tolerance, trials=trials)
        says_total = any("total" in str(value).lower() for value in row.values())
        if not says_total and not re.search(LABEL_OF_TOTAL, row["checkpoint"] or ""):
            matches = matches.filter(pl.col("rows") > 1)  # A stratum called "average" may equal another by chance.
        if matches.is_empty():
            row_numbers.append(row[ROW])
    return row_numbers


def _with_counts(rows: pl.DataFrame) -> pl.DataFrame:
    """Fill in `trials` and `successes` for rows that give one outcome, a rate, or a count of failures."""
    successes = pl.col("successes").cast(pl.Float64)
    trials = pl.coalesce("trials", successes + pl.col("failures"), 1.0)
    rates = [(pl.col("success").cast(pl.String) == "true").cast(pl.Float64)]
    if "rate" in rows.columns:
        rates += [pl.col("rate").cast(pl.Float64), pl.col("percent").cast(pl.Float64) / 100]
    return rows.with_columns(trials=trials, successes=pl.coalesce(successes, pl.coalesce(*rates, 0.0) * trials))


def _sums_of_groups(parts: pl.DataFrame) -> pl.DataFrame:
    """Return the summed counts of all rows, and of each group of rows that agree in some fields."""
    counts = pl.col("successes", "trials", "rows")
    names = [name for name in _GROUPING_FIELDS if name in parts.columns and parts[name].n_unique() > 1]
    sums = [parts.select(counts.sum())]
    for size in range(1, len(names) + 1):
        sums += [parts.group_by(keys).agg(counts.sum()).select(counts) for keys in combinations(names, size)]
    return pl.concat(sums)


def _sums_of_neighbours(parts: pl.DataFrame, row_number: int) -> pl.DataFrame:
    """Return the summed counts, and the mean counts, of each run of rows that ends just above this row."""
    above = parts.filter(pl.col(ROW) < row_number).reverse()
    sums = above.select(pl.col("successes", "trials", "rows").cum_sum())
    means = sums.with_columns(pl.col("successes", "trials") / pl.col("rows"))
    return pl.concat([sums, means])
