"""Collect the words in columns that no field reads, since they may report harm."""

from collections.abc import Iterable

import polars as pl

from simgate.fleet.fields import FIELDS
from simgate.fleet.layout import TableLayout
from simgate.fleet.tables.base import Sheet
from simgate.fleet.tables.cells import NO_VALUE, YES_NO
from simgate.system.text import slug

_NO_WORDS = [word for word, meaning in YES_NO.items() if meaning == "false"]
_NO_VIOLATION = [*NO_VALUE, "ok", "safe", *_NO_WORDS]
_ZERO = r"^0+[.,]0*$"


def unmapped_columns(sheet: Sheet, layout: TableLayout) -> list[int]:
    """Return the indices of the columns that have a header and that no field reads."""
    return [index for index, header in enumerate(sheet.headers) if header and index not in layout.read_columns]


def incident_details(batch: pl.DataFrame, sheet: Sheet, layout: TableLayout) -> pl.Series:
    """Return the words in each report's other columns, for triage. A yes under `Injury` gives 'Injury'.

    For a table that is not of incidents, they are all null.
    """
    parts = []
    if layout.kind == "incidents":
        for index in unmapped_columns(sheet, layout):
            header = sheet.headers[index]
            text = _text_of(index).str.strip_chars()
            answer = text.str.to_lowercase().replace_strict(YES_NO, default=None)
            has_words = text.str.contains(r"\p{L}{3}") & answer.is_null()
            quoted = pl.lit(f"{header}: ") + text
            parts.append(pl.when(answer == "true").then(pl.lit(header)).when(has_words).then(quoted))
    return batch.with_columns(details=_join(parts, "; "))["details"]


def with_remarks(rows: pl.DataFrame, batch: pl.DataFrame, sheet: Sheet, layout: TableLayout) -> pl.DataFrame:
    """Add what each trial's row says that could report harm: `violation` and `text`, as REMARKS has them."""
    unmapped = unmapped_columns(sheet, layout)
    violation_headers = FIELDS["trials"]["violation"].headers.split()
    violation_columns = list(layout.columns.get("violation", []))
    violation_columns += [index for index in unmapped if slug(sheet.headers[index]) in violation_headers]

    violations = []
    for index in violation_columns:
        text = _text_of(index).str.strip_chars()
        is_denied = text.str.to_lowercase().is_in(_NO_VIOLATION) | text.str.contains(_ZERO)
        violations.append(pl.when(~is_denied).then(pl.lit(f"{sheet.headers[index]}: ") + text))
    prose = []
    for index in layout.free_text_columns + unmapped:
        text = _text_of(index)
        prose.append(pl.when(text.str.contains(r"\p{L}{4}")).then(text))

    remarks = batch.with_columns(violation=_join(violations, ". "), text=_join(prose, ". "))
    return rows.with_columns(remarks.select("violation", "text"))


def _text_of(column_index: int) -> pl.Expr:
    return pl.col(str(column_index)).cast(pl.String)


def _join(parts: Iterable[pl.Expr], separator: str) -> pl.Expr:
    """Join the parts that are not null. The result is null if there are none."""
    return pl.concat_str(*parts, pl.lit(None, pl.String), separator=separator, ignore_nulls=True).replace("", None)
