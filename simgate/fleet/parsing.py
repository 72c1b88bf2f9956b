"""From a batch of cells to typed fields, each with the problem that it has, if any."""

import json
from collections.abc import Collection, Sequence
from typing import Literal

import polars as pl

from simgate.fleet.fields import FIELDS, Field, incident_type
from simgate.fleet.layout import TableLayout
from simgate.fleet.logs.columns import as_seconds
from simgate.fleet.logs.flags import Flag
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.scores import SCORE, gathered, parse_score
from simgate.fleet.tables.base import FLAW, ROW
from simgate.fleet.tables.cells import (
    YES_NO,
    ParsedColumn,
    as_text,
    no_problems,
    parse_numbers,
    parse_words,
    present,
    ungrouped,
    word_key,
)
from simgate.fleet.tables.dates import UTC, join_date_and_clock, parse_times
from simgate.system.text import slug

PROBLEM = "problem:"
"""Before a field's name, the column of its problems."""
FLAG = "flag:"
"""Before a flag's place in the layout, the column that says whether it is up."""
SIGNAL = "signal:"
"""Before a column's position, its numbers."""

_TOTAL = (
    r"(?i)^((grand|sub)[- ]?)?(totals?|totaux|sum|summe|gesamt|overall|average|mean)( general| général)?\s*(:|\(.*\))?$"
    r"|^(sub[- ]?total|grand total)\b|^\S+ (sub)?total$"
)
_FRACTION = r"^(\d+)\s*(?:/|of|out of)\s*(\d+)(?:\s*\([\d.,]+\s*%\))?$"
_TYPES: dict[str, pl.DataType] = {"time": UTC, "number": pl.Float64(), "count": pl.Float64()}


def drop_filler(
    batch: pl.DataFrame, headers: list[str], used: Sequence[int], free_text: Collection[int] = ()
) -> pl.DataFrame:
    """Without blank rows, comments, totals and repeats of the header. `used` are the columns that will be read."""
    cells = [pl.col(str(index)) for index in range(len(headers))]
    texts = {i: cell.str.strip_chars() for i, cell in enumerate(cells) if batch.schema[str(i)] == pl.String}
    filled = [
        texts[i].str.contains("[^-]").fill_null(False) if i in texts else cell.is_not_null()
        for i, cell in enumerate(cells)
    ]
    read = [index for index in used if index in texts]
    labels = {*list(texts)[:2], *read}.difference(free_text)
    first, count = texts.get(0, pl.lit("")), pl.sum_horizontal(filled)
    filler = pl.any_horizontal(
        (count == 0) & pl.col(FLAW).is_null(),
        first.str.contains(r"^#(\s|$)") | (first.str.starts_with("#") & (count == 1)),
        pl.all_horizontal(bool(read), *(texts[index].str.replace_all(r"\s+", " ") == headers[index] for index in read)),
        *(texts[index].str.contains(_TOTAL) for index in labels),
    )
    return batch.filter(~filler.fill_null(False))


def drop_log_filler(batch: pl.DataFrame, headers: list[str], layout: TableLayout) -> pl.DataFrame:
    """Only a row whose time starts with no digit, or that starts with #, is looked at."""
    clock, first = (pl.col(str(index)).cast(pl.String) for index in (layout.columns.get("time", [0])[0], 0))
    doubtful = batch.filter(~clock.str.contains(r"^\W?\d").fill_null(False) | first.str.starts_with("#"))
    if doubtful.is_empty():
        return batch
    kept = drop_filler(doubtful, headers, layout.read, layout.free_text)[ROW]
    return batch.filter(~pl.col(ROW).is_in(doubtful[ROW].implode()) | pl.col(ROW).is_in(kept.implode()))


def parse_batch(batch: pl.DataFrame, layout: TableLayout, mapping: SourceMapping) -> pl.DataFrame:
    """ROW, FLAW and every field of the layout's kind. A constant fills the cells that the file leaves blank."""
    found: dict[str, ParsedColumn] = {}
    for name, field in FIELDS[layout.kind].items():
        columns = [batch[str(index)] for index in layout.columns.get(name, [])]
        if name in mapping.constants and name != "start":
            blank = pl.repeat(None, len(batch), dtype=pl.String, eager=True)
            columns = [present(column).fill_null(mapping.constants[name]) for column in columns or [blank]]
        if columns and name == "time" and name in layout.scales:
            elapsed = parse_numbers(as_seconds(columns[0]), "s", layout.scales[name], _decimal(columns[0], mapping))
            found[name] = ParsedColumn(
                (elapsed.value * 1e6).round().cast(pl.Int64, strict=False).cast(UTC), elapsed.problem
            )
        elif columns:
            found |= _parse_field(name, field, columns, layout.scales.get(name, 1.0), mapping, found)
    for number, (index, flag) in enumerate(layout.flags):
        found[f"{FLAG}{number}"] = _parse_flag(batch[str(index)], flag)
    for name, score in layout.scores.items():
        found[SCORE + name] = parse_score(batch[str(score.index)], score, mapping.decimal)
    plain = batch.select(pl.col(list(map(str, layout.signals))).cast(pl.Float64, strict=False))  # On all cores.
    for index, channel in layout.signals.items():
        cells, unit = batch[str(index)], "s" if channel.role == "latency" else ""
        scale, numbers = layout.scales.get(str(index), 1.0), plain[str(index)]
        if numbers.count() == cells.count() and mapping.decimal != "," and numbers.is_finite().all():
            found[f"{SIGNAL}{index}"] = ParsedColumn(numbers * scale, no_problems(len(cells)))
        else:
            found[f"{SIGNAL}{index}"] = parse_numbers(cells, unit, scale, _decimal(cells, mapping))
    frame = batch.select(ROW, FLAW).with_columns(
        *(parsed.value.alias(name) for name, parsed in found.items()),
        *(parsed.problem.alias(PROBLEM + name) for name, parsed in found.items()),
    )
    fields = FIELDS[layout.kind]
    frame = frame.with_columns(
        pl.lit(None, _TYPES.get(f.form, pl.String())).alias(n) for n, f in fields.items() if n not in found
    )
    frame = frame.with_columns(pl.col(name).fill_null(field.default) for name, field in fields.items() if field.default)
    return frame if layout.kind == "log" else _with_codes(frame, layout, mapping)


def _with_codes(frame: pl.DataFrame, layout: TableLayout, mapping: SourceMapping) -> pl.DataFrame:
    """What a failure code means becomes the row's type. A code may stand in the column of types."""
    codes = {word_key(code): incident_type(meaning) for code, meaning in mapping.codes.items()}
    if layout.kind in ("trials", "results"):
        frame = frame.with_columns(type=pl.lit(None, pl.String), scores=gathered(list(layout.scores)))
    given = pl.concat([frame["code"], frame["type"]]).drop_nulls().unique().to_list() if codes else list[str]()
    meanings = {cell: codes[word_key(cell)] for cell in given if word_key(cell) in codes}
    code = pl.when(pl.col("type").is_in(list(meanings))).then("type").otherwise("code")
    meant = code.replace_strict(meanings, default=None, return_dtype=pl.String)
    return frame.with_columns(code=code, type=meant.fill_null(pl.col("type"))) if meanings else frame


def _decimal(cells: pl.Series, mapping: SourceMapping) -> Literal[".", ","] | None:
    """A program that logs does not group thousands, so a comma in its numbers is a decimal mark."""
    if mapping.decimal or cells.dtype != pl.String or not cells.str.contains(",", literal=True).any():
        return mapping.decimal
    return None if cells.str.contains(".", literal=True).any() else ","


def _parse_flag(cells: pl.Series, flag: Flag) -> ParsedColumn:
    if flag.values is None:
        parsed = parse_words(cells, YES_NO, "A flag is true or false, 1 or 0, yes or no")
        return ParsedColumn(parsed.value == "true", parsed.problem)
    codes = present(cells)
    raised = [code for code in codes.drop_nulls().unique() if word_key(code) in flag.values]
    return ParsedColumn(codes.is_in(raised), no_problems(len(cells)))


def _parse_field(
    name: str,
    field: Field,
    columns: list[pl.Series],
    scale: float,
    mapping: SourceMapping,
    before: dict[str, ParsedColumn],
) -> dict[str, ParsedColumn]:
    own = mapping.words_of(name)
    if field.form == "time":
        cells = join_date_and_clock(*columns) if len(columns) == 2 else columns[0]
        return {name: parse_times(cells, mapping.timezone, mapping.date_order)}
    if field.form in ("text", "name"):
        parsed = parse_words(columns[0], own, "", keep_others=True)
        slugs = (
            {text: slug(text) or text for text in parsed.value.drop_nulls().unique()} if field.form == "name" else {}
        )
        return {name: ParsedColumn(parsed.value.replace(slugs) if slugs else parsed.value, parsed.problem)}
    if field.form == "word" or field.form == "outcome":
        words = {**field.words, **{word: field.words[word_key(meaning)] for word, meaning in own.items()}}
        advice = f"Use {' or '.join(dict.fromkeys(field.words.values()))}, or add it under `words` in a mapping"
        counts, cells = _fractions(columns[0]) if field.form == "outcome" else ({}, columns[0])
        return {name: parse_words(cells, words, advice), **counts}
    counts, columns[0] = _fractions(columns[0]) if name == "successes" else ({}, columns[0])
    columns = [ungrouped(column) if field.form == "count" else column for column in columns]
    parts = [parse_numbers(column, field.unit, scale, mapping.decimal) for column in columns]
    values = pl.DataFrame({str(index): part.value for index, part in enumerate(parts)})
    value = (
        values.select(pl.max_horizontal(pl.all().abs())).to_series()
        if len(parts) > 1 or name == "speed_rad_s"
        else parts[0].value
    )
    problem = pl.select(pl.coalesce(part.problem.alias(str(index)) for index, part in enumerate(parts))).to_series()
    for earlier in (counts, before):  # A count that a cell such as 45/50 gave.
        value = value.fill_null(earlier[name].value) if name in earlier else value
    return counts | {name: ParsedColumn(value, problem)}


def _fractions(cells: pl.Series) -> tuple[dict[str, ParsedColumn], pl.Series]:
    """The counts in cells such as 45/50, and the other cells."""
    text = as_text(cells)
    parts = text.str.extract_groups(_FRACTION).struct.unnest()
    if parts["1"].null_count() == len(text):
        return {}, cells
    counts = {"successes": parse_numbers(parts["1"]), "trials": parse_numbers(parts["2"])}
    return counts, text.set(parts["1"].is_not_null(), None)


def cells_as_json(batch: pl.DataFrame, headers: list[str]) -> list[str]:
    """Each row as it was found, for the quarantine."""
    texts = batch.select(pl.col(str(index)).cast(pl.String) for index in range(len(headers)))
    return [
        json.dumps({h: cell for h, cell in zip(headers, row, strict=True) if cell}, ensure_ascii=False)
        for row in texts.iter_rows()
    ]
