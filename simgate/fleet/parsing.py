"""Turn a batch of cells into typed fields, each with a column that says why a cell could not be read."""

import json
from collections.abc import Collection, Sequence

import polars as pl

from simgate.fleet.fields import FIELDS, Field, incident_type
from simgate.fleet.layout import TableLayout
from simgate.fleet.logs.columns import time_of_day_to_seconds
from simgate.fleet.logs.flags import Flag
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.scores import SCORE_PREFIX, gather_scores, parse_score
from simgate.fleet.tables.base import FLAW, ROW
from simgate.fleet.tables.cells import (
    YES_NO,
    DecimalMark,
    ParsedColumn,
    as_text,
    as_text_or_null,
    is_kind_of_failure,
    mark_guesses,
    no_problems,
    parse_numbers,
    parse_words,
    without_thousands_marks,
    word_key,
)
from simgate.fleet.tables.dates import UTC_DATETIME, join_date_and_clock, order_guesses, parse_times
from simgate.system.text import slug

PROBLEM_PREFIX = "problem:"
"""Put before a field's name, it names the column of that field's problems."""
FLAG_PREFIX = "flag:"
"""Put before a flag's index in the layout, it names the column that says whether the flag is raised."""
SIGNAL_PREFIX = "signal:"
"""Put before a signal's column index, it names the column of the signal's numbers."""

LABEL_OF_TOTAL = (
    r"(?i)^((grand|sub)[- ]?)?(totals?|totaux|sum|summe|gesamt|overall|average|mean)( general| général)?\s*(:|\(.*\))?$"
    r"|^(sub[- ]?total|grand total)\b|^\S+ (sub)?total$"
)
_FRACTION = r"^(?<successes>\d+)\s*(?:/|of|out of)\s*(?<trials>\d+)(?:\s*\([\d.,]+\s*%\))?$"
_DTYPE_BY_FORM: dict[str, pl.DataType] = {"time": UTC_DATETIME, "number": pl.Float64(), "count": pl.Float64()}


def drop_filler(
    batch: pl.DataFrame, headers: list[str], read_columns: Sequence[int], free_text: Collection[int] = ()
) -> pl.DataFrame:
    """Drop blank rows, comments, totals and repeats of the header.

    The label of a total is looked for in the first two text columns and in `read_columns`, but never in `free_text`.
    This goes by words alone, so tables of evidence use `filler.keep_records`, which takes a second look.
    """
    texts = _stripped_texts(batch, headers)
    first_cell = texts.get(0, pl.lit(""))
    is_lone_cell = _count_filled_cells(texts, headers) == 1
    is_comment = first_cell.str.contains(r"^#(\s|$)") | (first_cell.str.starts_with("#") & is_lone_cell)

    read_texts = [index for index in read_columns if index in texts]
    label_columns = set(list(texts)[:2]).union(read_texts).difference(free_text)
    labels_a_total = [texts[index].str.contains(LABEL_OF_TOTAL) for index in label_columns]

    is_filler = pl.any_horizontal(is_blank_or_header(batch, headers, read_columns), is_comment, *labels_a_total)
    return batch.filter(~is_filler.fill_null(False))


def is_blank_or_header(batch: pl.DataFrame, headers: list[str], read_columns: Sequence[int]) -> pl.Expr:
    """Select the rows that are blank or that repeat the header."""
    texts = _stripped_texts(batch, headers)
    is_blank = (_count_filled_cells(texts, headers) == 0) & pl.col(FLAW).is_null()
    read_texts = [index for index in read_columns if index in texts]
    equals_header = [texts[index].str.replace_all(r"\s+", " ") == headers[index] for index in read_texts]
    repeats_header = pl.all_horizontal(equals_header) if equals_header else pl.lit(False)
    return (is_blank | repeats_header).fill_null(False)


def _stripped_texts(batch: pl.DataFrame, headers: list[str]) -> dict[int, pl.Expr]:
    indices = [index for index in range(len(headers)) if batch.schema[str(index)] == pl.String]
    return {index: pl.col(str(index)).str.strip_chars() for index in indices}


def _count_filled_cells(texts: dict[int, pl.Expr], headers: list[str]) -> pl.Expr:
    is_filled = []
    for index in range(len(headers)):
        if index in texts:
            is_filled.append(texts[index].str.contains("[^-]").fill_null(False))
        else:
            is_filled.append(pl.col(str(index)).is_not_null())
    return pl.sum_horizontal(is_filled)


def drop_log_filler(batch: pl.DataFrame, headers: list[str], layout: TableLayout) -> pl.DataFrame:
    """Drop a log's filler rows. For speed, only rows that start with # or whose time is not numeric are examined."""
    time_index = layout.columns.get("time", [0])[0]
    time_starts_with_digit = pl.col(str(time_index)).cast(pl.String).str.contains(r"^\W?\d").fill_null(False)
    starts_with_hash = pl.col("0").cast(pl.String).str.starts_with("#")
    doubtful = batch.filter(~time_starts_with_digit | starts_with_hash)
    if doubtful.is_empty():
        return batch
    cleared = drop_filler(doubtful, headers, layout.read_columns, layout.free_text_columns)
    return batch.filter(~pl.col(ROW).is_in(doubtful[ROW].implode()) | pl.col(ROW).is_in(cleared[ROW].implode()))


def parse_batch(batch: pl.DataFrame, layout: TableLayout, mapping: SourceMapping) -> pl.DataFrame:
    """Return ROW, FLAW and every field of the layout's kind, with its flags, scores and signals.

    Each column that was parsed has a PROBLEM column. A field that the file lacks is null, or has its default.
    """
    parsed = _parse_fields(batch, layout, mapping)
    for number, (index, flag) in enumerate(layout.flags):
        parsed[f"{FLAG_PREFIX}{number}"] = _parse_flag(batch[str(index)], flag)
    for name, score in layout.scores.items():
        parsed[SCORE_PREFIX + name] = parse_score(batch[str(score.index)], score, mapping.decimal)
    parsed |= _parse_signals(batch, layout, mapping)

    values = [column.value.alias(name) for name, column in parsed.items()]
    problems = [column.problem.alias(PROBLEM_PREFIX + name) for name, column in parsed.items()]
    absent = []
    defaults = []
    for name, field in FIELDS[layout.kind].items():
        if name not in parsed:
            absent.append(pl.lit(None, _DTYPE_BY_FORM.get(field.form, pl.String())).alias(name))
        if field.default:
            defaults.append(pl.col(name).fill_null(field.default))
    frame = batch.select(ROW, FLAW).with_columns(values + problems).with_columns(absent).with_columns(defaults)

    if layout.kind == "log":
        return frame
    if layout.kind in ("trials", "results"):
        frame = frame.with_columns(type=pl.lit(None, pl.String), scores=gather_scores(list(layout.scores)))
    return _apply_codes(frame, mapping)


def column_guesses(
    batch: pl.DataFrame, layout: TableLayout, mapping: SourceMapping, tables: pl.Series
) -> list[pl.Series]:
    """Return for each row all that `parse_batch` concludes from whole columns of the row's table.

    `batch` has the rows of several tables of trials or incidents, and `tables` says which one a row is of. Tables with
    equal answers can be parsed as one batch.
    """

    def anywhere_in_table(is_true: pl.Series) -> pl.Series:
        frame = pl.DataFrame({"is_true": is_true, "table": tables})
        return frame.select(pl.col("is_true").any().over("table")).to_series()

    guesses = [tables.is_null()]  # So that there is an answer where nothing is guessed.
    for name, field in FIELDS[layout.kind].items():
        columns = _columns_of_field(name, batch, layout, mapping)
        if columns and (field.form == "outcome" or name == "successes"):
            is_fraction = as_text(columns[0]).str.contains(_FRACTION).fill_null(False)
            guesses.append(anywhere_in_table(is_fraction))
            columns[0] = as_text(columns[0]).set(is_fraction, None)
        if columns and field.form == "time":
            guesses.append(order_guesses(_cells_of_time(columns), tables))
        elif field.form == "count":
            guesses += [mark_guesses(without_thousands_marks(column), tables) for column in columns]
        elif field.form == "number":
            guesses += [mark_guesses(column, tables) for column in columns]
    for score in layout.scores.values():
        cells = batch[str(score.index)]
        guesses.append(anywhere_in_table(cells.cast(pl.String).str.contains(",", literal=True)))
        guesses.append(mark_guesses(cells, tables))
    return [guess.alias(f"#guess{number}") for number, guess in enumerate(guesses)]


def cells_as_json(batch: pl.DataFrame, headers: list[str]) -> list[str]:
    """Return each row's filled cells as a JSON object, as they were in the file, for the quarantine."""
    texts = batch.select(pl.col(str(index)).cast(pl.String) for index in range(len(headers)))
    objects = []
    for row in texts.iter_rows():
        cells = {header: cell for header, cell in zip(headers, row, strict=True) if cell}
        objects.append(json.dumps(cells, ensure_ascii=False))
    return objects


def _parse_fields(batch: pl.DataFrame, layout: TableLayout, mapping: SourceMapping) -> dict[str, ParsedColumn]:
    parsed: dict[str, ParsedColumn] = {}
    for name, field in FIELDS[layout.kind].items():
        columns = _columns_of_field(name, batch, layout, mapping)
        if not columns:
            continue
        if field.form == "outcome" or name == "successes":
            counts, columns[0] = _split_off_fractions(columns[0])
        else:
            counts = {}

        if name == "time" and name in layout.scales:
            parsed[name] = _parse_elapsed_time(columns[0], layout.scales[name], mapping)
        elif field.form == "time":
            parsed[name] = parse_times(_cells_of_time(columns), mapping.timezone, mapping.date_order)
        elif field.form in ("text", "name"):
            parsed[name] = _parse_text(columns[0], field, mapping.custom_words_for(name))
        elif field.form in ("word", "outcome"):
            parsed[name] = _parse_known_words(columns[0], field, mapping.custom_words_for(name))
            parsed |= counts
        else:
            numbers = _parse_measure(name, field, columns, layout.scales.get(name, 1.0), mapping.decimal)
            value = numbers.value
            for from_fractions in (counts, parsed):  # A cell such as 45/50 fills a count that is blank.
                if name in from_fractions:
                    value = value.fill_null(from_fractions[name].value)
            parsed |= counts
            parsed[name] = ParsedColumn(value, numbers.problem)
    return parsed


def _columns_of_field(name: str, batch: pl.DataFrame, layout: TableLayout, mapping: SourceMapping) -> list[pl.Series]:
    """Return a field's cells, with the mapping's constant where the file leaves them blank or lacks the column."""
    columns = [batch[str(index)] for index in layout.columns.get(name, [])]
    if name not in mapping.constants or name == "start":  # A log's start applies to the whole log.
        return columns
    if not columns:
        columns = [pl.repeat(None, len(batch), dtype=pl.String, eager=True)]
    return [as_text_or_null(column).fill_null(mapping.constants[name]) for column in columns]


def _cells_of_time(columns: list[pl.Series]) -> pl.Series:
    return join_date_and_clock(*columns) if len(columns) == 2 else columns[0]


def _split_off_fractions(cells: pl.Series) -> tuple[dict[str, ParsedColumn], pl.Series]:
    """Return `successes` and `trials` from cells such as 45/50, and the column with those cells blank."""
    text = as_text(cells)
    parts = text.str.extract_groups(_FRACTION).struct.unnest()
    is_fraction = parts["successes"].is_not_null()
    if not is_fraction.any():
        return {}, cells
    counts = {name: parse_numbers(parts[name]) for name in ("successes", "trials")}
    return counts, text.set(is_fraction, None)


def _parse_elapsed_time(cells: pl.Series, scale: float, mapping: SourceMapping) -> ParsedColumn:
    """Parse a log's elapsed times as times since 1970."""
    seconds = parse_numbers(time_of_day_to_seconds(cells), "s", scale, _decimal_mark_of_log(cells, mapping))
    times = (seconds.value * 1e6).round().cast(pl.Int64, strict=False).cast(UTC_DATETIME)
    return ParsedColumn(times, seconds.problem)


def _parse_text(cells: pl.Series, field: Field, custom_words: dict[str, str]) -> ParsedColumn:
    parsed = parse_words(cells, custom_words, advice="", keep_others=True)
    if field.form != "name":
        return parsed
    slugs = {text: slug(text) or text for text in parsed.value.drop_nulls().unique()}
    return ParsedColumn(parsed.value.replace(slugs) if slugs else parsed.value, parsed.problem)


def _parse_known_words(cells: pl.Series, field: Field, custom_words: dict[str, str]) -> ParsedColumn:
    words = dict(field.words)
    if field.form == "outcome":
        keys = map(word_key, as_text(cells).drop_nulls().unique())
        words |= {key: "false" for key in keys if is_kind_of_failure(key)}
    for word, meaning in custom_words.items():
        words[word] = field.words[word_key(meaning)]
    choices = " or ".join(dict.fromkeys(field.words.values()))
    return parse_words(cells, words, f"Use {choices}, or add it under `words` in a mapping")


def _parse_measure(
    name: str, field: Field, columns: list[pl.Series], scale: float, decimal: DecimalMark | None
) -> ParsedColumn:
    """Parse a number or a count. From several columns, such as the joints' speeds, take the largest magnitude."""
    if field.form == "count":
        columns = [without_thousands_marks(column) for column in columns]
    parts = [parse_numbers(column, field.unit, scale, decimal) for column in columns]
    if len(parts) > 1 or name == "speed_rad_s":
        values = pl.DataFrame({str(index): part.value for index, part in enumerate(parts)})
        value = values.select(pl.max_horizontal(pl.all().abs())).to_series()
    else:
        value = parts[0].value
    problems = [part.problem.alias(str(index)) for index, part in enumerate(parts)]
    return ParsedColumn(value, pl.select(pl.coalesce(problems)).to_series())


def _parse_flag(cells: pl.Series, flag: Flag) -> ParsedColumn:
    if flag.values is None:
        parsed = parse_words(cells, YES_NO, "A flag is true or false, 1 or 0, yes or no")
        return ParsedColumn(parsed.value == "true", parsed.problem)
    codes = as_text_or_null(cells)
    raising_codes = [code for code in codes.drop_nulls().unique() if word_key(code) in flag.values]
    return ParsedColumn(codes.is_in(raising_codes), no_problems(len(cells)))


def _parse_signals(batch: pl.DataFrame, layout: TableLayout, mapping: SourceMapping) -> dict[str, ParsedColumn]:
    # One cast of all the columns runs on all cores, and is enough for nearly every log.
    names = [str(index) for index in layout.signals]
    plain = batch.select(pl.col(names).cast(pl.Float64, strict=False))
    parsed = {}
    for index, channel in layout.signals.items():
        cells = batch[str(index)]
        numbers = plain[str(index)]
        scale = layout.scales.get(str(index), 1.0)
        if numbers.count() == cells.count() and mapping.decimal != "," and numbers.is_finite().all():
            column = ParsedColumn(numbers * scale, no_problems(len(cells)))
        else:
            unit = "s" if channel.role == "latency" else ""
            column = parse_numbers(cells, unit, scale, _decimal_mark_of_log(cells, mapping))
        parsed[f"{SIGNAL_PREFIX}{index}"] = column
    return parsed


def _decimal_mark_of_log(cells: pl.Series, mapping: SourceMapping) -> DecimalMark | None:
    """Return the decimal mark of a log's column. A program that logs does not group thousands, so a comma is one."""
    if mapping.decimal or cells.dtype != pl.String:
        return mapping.decimal
    if cells.str.contains(",", literal=True).any() and not cells.str.contains(".", literal=True).any():
        return ","
    return None


def _apply_codes(frame: pl.DataFrame, mapping: SourceMapping) -> pl.DataFrame:
    """Set each row's type to what the mapping says that its failure code means. The code may be in either column."""
    type_by_key = {word_key(code): incident_type(meaning) for code, meaning in mapping.codes.items()}
    if not type_by_key:
        return frame
    cells = pl.concat([frame["code"], frame["type"]]).drop_nulls().unique().to_list()
    type_by_cell = {cell: type_by_key[word_key(cell)] for cell in cells if word_key(cell) in type_by_key}
    if not type_by_cell:
        return frame
    code = pl.when(pl.col("type").is_in(list(type_by_cell))).then("type").otherwise("code")
    type_of_code = code.replace_strict(type_by_cell, default=None, return_dtype=pl.String)
    return frame.with_columns(code=code, type=type_of_code.fill_null(pl.col("type")))
