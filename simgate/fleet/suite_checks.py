"""Run a workspace's custom expectations on one table, and say which of its rows fail."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import polars as pl

from simgate.fleet import gx_process
from simgate.fleet.contract import ExpectationResult
from simgate.fleet.fields import FIELDS
from simgate.fleet.layout import TableLayout
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.suites import HEADER_EXPECTATIONS, NUMBER_EXPECTATIONS, TEXT_EXPECTATIONS, CustomExpectation
from simgate.fleet.tables.base import ROW, Sheet
from simgate.fleet.tables.cells import YES_NO, as_text_or_null, parse_numbers
from simgate.system.text import count, slug

SHEET = "#sheet"
_MAX_QUOTED_CHARACTERS = 60

_CellType = Literal["text", "number", "yes or no"]


@dataclass
class SuiteResult:
    """What the custom expectations found in one table."""

    table: pl.DataFrame
    """The rows that were checked: SHEET, ROW, and the columns that the expectations name."""
    reasons: pl.Series
    """Each of those rows' reason for quarantine, or null."""
    failed_fields: set[str] = field(default_factory=set)
    """The fields that a failed expectation checks, which a correction may therefore change."""
    notes: list[str] = field(default_factory=list)
    totals: list[ExpectationResult] = field(default_factory=list)
    validations: list[dict[str, Any]] = field(default_factory=list)
    """Each expectation with Great Expectations' result, for the Data Docs."""


@dataclass(frozen=True)
class _Verdict:
    """The result of one expectation."""

    success: bool
    """It can be true although some rows fail, if `mostly` allows that."""
    reasons: pl.Series
    """Why each row fails, or null."""
    details: dict[str, Any]
    """Great Expectations' counts and samples."""


class SuiteCheck:
    """Collects the columns that the expectations name from all of a file's batches, and checks them as one table."""

    def __init__(self, expectations: Sequence[CustomExpectation], mapping: SourceMapping) -> None:
        self._expectations = expectations
        self._mapping = mapping
        self._names = list(dict.fromkeys(name for expectation in expectations for name in expectation.columns_used))
        self._parts: list[pl.DataFrame] = []
        self._headers: list[str] = []
        self._field_by_column: dict[str, str] = {}

    def add(self, rows: pl.DataFrame, batch: pl.DataFrame, sheet: Sheet, layout: TableLayout) -> None:
        """Add rows that have met the built-in contract. `rows` are parsed, and `batch` has the same rows' cells."""
        self._headers = [header for header in sheet.headers if header]
        part = batch.select(ROW, pl.lit(sheet.name).alias(SHEET))
        for name in self._names:
            column = self._find_column(name, rows, batch, sheet, layout)
            if column is not None:
                part = part.with_columns(column.alias(name))
        self._parts.append(part)

    def run(self) -> SuiteResult | None:
        """Run every expectation, or return None if no row met the contract. A row's first failure is its reason."""
        if not any(len(part) for part in self._parts):
            return None
        table = pl.concat(self._parts, how="diagonal_relaxed")
        result = SuiteResult(table, reasons=pl.repeat(None, len(table), dtype=pl.String, eager=True))
        for expectation in self._expectations:
            self._record(expectation, self._evaluate(expectation, table), result)
        return result

    def _find_column(
        self, name: str, rows: pl.DataFrame, batch: pl.DataFrame, sheet: Sheet, layout: TableLayout
    ) -> pl.Series | None:
        """Return the field of that name if the file or its mapping supplies it, or else the file's own column."""
        definition = FIELDS[layout.kind].get(name)
        index = _find_header(name, sheet.headers)
        if definition:
            is_supplied = name in layout.columns or name in self._mapping.constants
            is_derived = index is None and rows[name].count() > 0  # From a default, a code, or a cell such as 45/50.
            if is_supplied or is_derived:
                self._field_by_column[name] = name
                return _field_values(rows[name], is_elapsed_time=name == "time" and name in layout.scales)
        if index is None:
            return None
        for field_name, indices in layout.columns.items():
            if index in indices:
                self._field_by_column[name] = field_name
        return as_text_or_null(batch[str(index)])

    def _evaluate(self, expectation: CustomExpectation, table: pl.DataFrame) -> _Verdict:
        for name in expectation.columns_used:
            if name not in table.columns:
                return _fail_all(table, f"the table has no column {name}, which is needed by {expectation.title}")
        if expectation.type in HEADER_EXPECTATIONS:
            typed = pl.DataFrame(schema=dict.fromkeys(self._headers, pl.String))
            unreadable = pl.repeat(None, len(table), dtype=pl.String, eager=True)
        else:
            typed, unreadable = self._typed_columns(expectation, table)

        answer = _validate(expectation, typed)
        if answer["error"]:
            return _fail_all(table, f"{expectation.title} could not be run ({answer['error']})")
        details = answer["details"]
        if answer["unexpected_rows"] is None and not answer["success"]:
            return _fail_all(table, _table_reason(expectation, details), details)

        is_unexpected = pl.int_range(pl.len()).is_in(answer["unexpected_rows"] or [])
        failure = pl.when(is_unexpected).then(_row_reason(expectation))
        reasons = table.select(pl.coalesce(pl.lit(unreadable), failure)).to_series()
        return _Verdict(answer["success"] and not unreadable.count(), reasons, details)

    def _typed_columns(self, expectation: CustomExpectation, table: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
        """Return the columns in the types that an expectation needs, and why each row does not convert."""
        typed = table.select(ROW, *expectation.columns_used)
        unreadable = pl.repeat(None, len(table), dtype=pl.String, eager=True)
        for name in expectation.columns_used:
            cells = table[name]
            cell_type = _cell_type(expectation, name, table)
            if cells.dtype != pl.String or cell_type == "text":
                continue
            if cell_type == "number":
                values = parse_numbers(cells, decimal=self._mapping.decimal).value
            else:
                values = cells.str.to_lowercase().replace_strict(YES_NO, default=None, return_dtype=pl.String) == "true"
            reason = _quote(name) + pl.lit(f", and {expectation.title} needs a {cell_type}")
            is_unreadable = cells.is_not_null() & values.is_null()
            unreadable = unreadable.fill_null(table.select(pl.when(is_unreadable).then(reason)).to_series())
            typed = typed.with_columns(values.alias(name))
        return typed, unreadable

    def _record(self, expectation: CustomExpectation, verdict: _Verdict, result: SuiteResult) -> None:
        failures = verdict.reasons.count()
        name = f"{expectation.number}: {expectation.title}"
        result.totals.append(
            ExpectationResult(name=name, expectation=expectation.type, rows=len(result.table), unexpected=failures)
        )
        result.validations.append(
            {
                "type": expectation.type,
                "kwargs": expectation.kwargs,
                "description": expectation.description,
                "success": verdict.success,
                "result": verdict.details,
            }
        )
        if not failures:
            return
        if expectation.quarantines and not verdict.success:
            result.reasons = result.reasons.fill_null(verdict.reasons)
            result.failed_fields.update(self._field_by_column.get(name, name) for name in expectation.columns)
            return
        excuse = "`mostly` allows it" if verdict.success else "it is only a warning"
        first = verdict.reasons.is_not_null().arg_true()[0]
        result.notes.append(
            f"Not quarantined, as {excuse}: {count(failures, 'row')}. "
            f"The first is row {result.table[ROW][first]}: {verdict.reasons[first]}."
        )


def _find_header(name: str, headers: list[str]) -> int | None:
    """Return the index of the column with this header. Failing an exact match, case and spacing are ignored."""
    if name in headers:
        return headers.index(name)
    matches = [index for index, header in enumerate(headers) if slug(header) and slug(header) == slug(name)]
    return matches[0] if len(matches) == 1 else None


def _field_values(values: pl.Series, is_elapsed_time: bool) -> pl.Series:
    """Give a time in seconds if it counts from a start, or else in UTC with no zone."""
    if is_elapsed_time:
        return values.dt.epoch("us") / 1e6
    if isinstance(values.dtype, pl.Datetime):
        return values.dt.replace_time_zone(None)
    return values


def _cell_type(expectation: CustomExpectation, name: str, table: pl.DataFrame) -> _CellType:
    """Decide how to read a column of text: as the kind of value that the expectation compares it with.

    The cells themselves never decide, since then one stray word would turn a check on numbers into one on text.
    """
    is_checked = name in expectation.columns
    if is_checked and expectation.type in TEXT_EXPECTATIONS:
        return "text"
    constants = _constants_for(expectation, name)
    if any(isinstance(constant, str) for constant in constants):
        return "text"
    if any(isinstance(constant, bool) for constant in constants):
        return "yes or no"
    if constants:
        return "number"
    is_beside_numbers = any(table[other].dtype.is_numeric() for other in expectation.columns)
    if is_checked and (expectation.type in NUMBER_EXPECTATIONS or is_beside_numbers):
        return "number"
    return "text"


def _constants_for(expectation: CustomExpectation, name: str) -> list[object]:
    """Return the values that an expectation, or its condition, compares a column's cells with."""
    kwargs = expectation.kwargs
    constants: list[object] = []
    if name in expectation.columns:
        constants += kwargs.get("value_set", [])
        constants += [pair[expectation.columns.index(name)] for pair in kwargs.get("value_pairs_set", [])]
    for condition in expectation.conditions:
        if condition["column"]["name"] == name:
            parameter = condition.get("parameter")
            constants += parameter if isinstance(parameter, list) else [parameter]
    return [constant for constant in constants if constant is not None]


def _validate(expectation: CustomExpectation, table: pl.DataFrame) -> Any:
    with tempfile.TemporaryDirectory(prefix="simgate-") as folder:
        path = Path(folder) / "table.parquet"
        table.write_parquet(path, compression="uncompressed")
        return gx_process.request("validate", type_name=expectation.type, kwargs=expectation.kwargs, path=str(path))


def _fail_all(table: pl.DataFrame, reason: str, details: dict[str, Any] | None = None) -> _Verdict:
    reasons = pl.repeat(reason, len(table), dtype=pl.String, eager=True)
    return _Verdict(success=False, reasons=reasons, details=details or {"observed_value": reason})


def _table_reason(expectation: CustomExpectation, details: dict[str, Any]) -> str:
    reason = f"the table as a whole fails {expectation.title}"
    observed = details.get("observed_value")
    if observed is None:
        observed = details.get("partial_unexpected_list") or None
    return reason if observed is None else f"{reason} (found {observed!s:.120})"


def _row_reason(expectation: CustomExpectation) -> pl.Expr:
    if not expectation.columns:
        return pl.lit(f"it fails {expectation.title}")
    cells = pl.concat_str([_quote(name) for name in expectation.columns], separator=" and ")
    return cells + pl.lit(f", which fails {expectation.title}")


def _quote(name: str) -> pl.Expr:
    """Return an expression for words such as "operator is 'Bo'" or "operator is blank"."""
    text = pl.selectors.by_name(name).as_expr().cast(pl.String).str.head(_MAX_QUOTED_CHARACTERS)
    return pl.lit(f"{name} is ") + pl.format("'{}'", text).fill_null("blank")
