"""Collect the words in columns that no field reads, since they may report harm or tell two trials apart."""

from collections.abc import Iterable

import polars as pl

from simgate.fleet.fields import FIELDS
from simgate.fleet.layout import TableLayout
from simgate.fleet.tables.base import Sheet
from simgate.fleet.tables.cells import NO_VALUE, YES_NO
from simgate.fleet.triage.other_columns import names_harm
from simgate.fleet.triage.vocabulary import Vocabulary
from simgate.system.text import slug

_NO_WORDS = [word for word, meaning in YES_NO.items() if meaning == "false"]
_NO_VIOLATION = [*NO_VALUE, "ok", "safe", *_NO_WORDS]
_ZERO = r"^0+[.,]0*$"
_SMALL_COUNT = r"^[1-9]\d?([.,]0*)?$"
_OF_THE_EXPORT = {"export", "exported", "generated", "updated", "modified", "row", "line", "unnamed"}
"""A column with one of these words in its header changes from one export of a sheet to the next."""


def unmapped_columns(sheet: Sheet, layout: TableLayout) -> list[int]:
    """Return the indices of the columns that have a header and that no field reads."""
    return [index for index, header in enumerate(sheet.headers) if header and index not in layout.read_columns]


def incident_details(batch: pl.DataFrame, sheet: Sheet, layout: TableLayout, vocabulary: Vocabulary) -> pl.Series:
    """Return each report's other columns as parts such as 'Lighting: Dark'. A yes under `Injury` gives 'Injury'.

    Numbers are left out, unless they count harm. For a table that is not of incidents, all are null.
    """
    parts = []
    if layout.kind == "incidents":
        for index in unmapped_columns(sheet, layout):
            header = sheet.headers[index].replace(": ", " ").replace("; ", " ")  # Those separate the parts.
            text = _text_of(index).str.strip_chars()
            answer = text.str.to_lowercase().replace_strict(YES_NO, default=None)
            is_telling = text.str.contains(r"\p{L}{3}")
            if names_harm(header, vocabulary):
                is_telling = is_telling | text.str.contains(_SMALL_COUNT)
            quoted = pl.lit(f"{header}: ") + text
            parts.append(
                pl.when(answer == "true").then(pl.lit(header)).when(is_telling & answer.is_null()).then(quoted)
            )
    return batch.with_columns(details=_join(parts, "; "))["details"]


def violation_columns(sheet: Sheet, layout: TableLayout) -> list[int]:
    """Return the columns of a table of trials that flag a violation. There may be several."""
    violation_headers = FIELDS["trials"]["violation"].headers.split()
    further = [index for index in unmapped_columns(sheet, layout) if slug(sheet.headers[index]) in violation_headers]
    return [*layout.columns.get("violation", []), *further]


def with_remarks(rows: pl.DataFrame, batch: pl.DataFrame, sheet: Sheet, layout: TableLayout) -> pl.DataFrame:
    """Add what each trial's row says besides its labels: `violation`, `text` and `other_cells`, as REMARKS has them."""
    unmapped = unmapped_columns(sheet, layout)
    violations = []
    for index in violation_columns(sheet, layout):
        text = _text_of(index).str.strip_chars()
        is_denied = text.str.to_lowercase().is_in(_NO_VIOLATION) | text.str.contains(_ZERO)
        violations.append(pl.when(~is_denied).then(pl.lit(f"{sheet.headers[index]}: ") + text))
    prose = []
    for index in layout.free_text_columns + unmapped:
        text = _text_of(index)
        prose.append(pl.when(text.str.contains(r"\p{L}{4}")).then(text))

    other_cells = []
    for index in unmapped:
        name = slug(sheet.headers[index])
        text = _text_of(index).str.strip_chars().str.replace_all(r"\s+", " ").replace("", None)
        if _OF_THE_EXPORT.isdisjoint(name.split("-")):
            other_cells.append(pl.lit(f"{name}=") + text)

    remarks = batch.with_columns(
        violation=_join(violations, ". "), text=_join(prose, ". "), other_cells=_join(other_cells, "\n")
    )
    return rows.with_columns(remarks.select("violation", "text", "other_cells"))


def _text_of(column_index: int) -> pl.Expr:
    return pl.col(str(column_index)).cast(pl.String)


def _join(parts: Iterable[pl.Expr], separator: str) -> pl.Expr:
    """Join the parts that are not null. The result is null if there are none."""
    return pl.concat_str(*parts, pl.lit(None, pl.String), separator=separator, ignore_nulls=True).replace("", None)
