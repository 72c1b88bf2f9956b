"""Parse columns of cells as words and numbers. A cell that cannot be read for certain is never guessed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import polars as pl

from simgate.system.text import slug

DecimalMark = Literal[".", ","]

NO_VALUE = ("", "-", "--", "\u2013", "\u2014", "?", "n/a", "#n/a", "na", "nan", "null", "none", "nil", "nat", "\\n")
"""The placeholders by which a cell says that it has no value, in lower case."""
_LONGEST_NO_VALUE_BYTES = 4

_YES = "1 true t yes y x oui ja si sim vrai wahr verdadero on ✓ ✔ ☑ ✅"
_NO = "0 false f no n non nein nao faux falsch falso off ✗ ✘ ✕ ❌ ☐"
YES_NO = dict.fromkeys(_YES.split(), "true") | dict.fromkeys(_NO.split(), "false")
# An x marks a flag as set, but as an outcome it may just as well mean a failure.
OUTCOMES = (
    {word: meaning for word, meaning in YES_NO.items() if word not in ("x", "on", "off")}
    | dict.fromkeys(("pass", "passed", "p", "success", "successful", "succeeded", "ok", "succes", "reussi"), "true")
    | dict.fromkeys(("fail", "failed", "failure", "unsuccessful", "nok", "not-ok", "ko", "ng", "echec"), "false")
)

UNITS: dict[str, dict[str, float]] = {
    "kg": {"kg": 1.0, "g": 1e-3, "lb": 0.45359237, "lbs": 0.45359237},
    "s": {"s": 1.0, "sec": 1.0, "secs": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0},
    "m": {"m": 1.0, "cm": 1e-2, "mm": 1e-3},
    "N": {"n": 1.0, "N": 1.0, "kn": 1e3, "kN": 1e3, "lbf": 4.4482216152605},
    "rad/s": {"rad/s": 1.0, "deg/s": 0.017453292519943295},
    "": {"%": 0.01},
}
"""For each unit that simgate stores: the units that a file may use instead, and the factor that converts each."""

QUOTED_CHARACTERS = 60
"""How much of a cell a message quotes."""

_LOOKALIKES = (
    {chr(0xFEE0 + code): chr(code) for code in range(0x21, 0x7F)}  # Full-width letters and digits.
    | dict.fromkeys("\u00a0\u202f\u2009\u3000", " ")
    | dict.fromkeys("\0\u200b\ufeff", "")
)
_NEEDS_CLEANING = r"""[^ -~]|^[ "'=]| $|^$"""
_NOT_PRINTABLE_ASCII = r"[^ -~]"
_TERMINAL_COLOUR = r"\x1b\[[0-9;]*m"
_IN_STRAY_QUOTES = r"""(?s)^=?"+([^"]*)"+$|^'([^']*)'?$"""

_NUMBER_AND_UNIT = r"^(?<digits>[-+]?[\d.,]*\d[.,]?(?:e[-+]?\d+)?)(?<unit>[a-z%/]*)$"
_GROUPED_BY_COMMAS = r"^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_GROUPED_BY_POINTS = r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$"
_DECIMAL_OR_THOUSANDS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"

_NULL_TEXT = pl.Series([None], dtype=pl.String)


@dataclass(frozen=True)
class ParsedColumn:
    """The value of each cell of a column, or the reason why it has none."""

    value: pl.Series
    """Null where the cell is blank or has a problem."""
    problem: pl.Series
    """Why the cell could not be read, or null."""


def no_problems(length: int) -> pl.Series:
    """Return a text column of `length` nulls."""
    return _NULL_TEXT.new_from_index(0, length)


def as_text(cells: pl.Series) -> pl.Series:
    """Return cells as trimmed text, without stray quotes and with one spelling of each character. Blanks are null."""
    text = cells.cast(pl.String)
    if not cells.dtype.is_float() and not text.str.contains(_NEEDS_CLEANING).any():
        return text
    if text.str.contains(_NOT_PRINTABLE_ASCII).any():
        text = text.str.replace_all(_TERMINAL_COLOUR, "").str.replace_many(_LOOKALIKES).str.normalize("NFC")
    text = text.str.strip_chars()
    if any(text.str.starts_with(quote).any() for quote in ('"', "'", '="')):
        text = text.str.replace(_IN_STRAY_QUOTES, "${1}${2}").str.strip_chars()
    if cells.dtype.is_float():
        text = text.str.strip_suffix(".0")
    return text.replace("", None)


def as_text_or_null(cells: pl.Series) -> pl.Series:
    """Return cells as `as_text` does, with null also for a placeholder such as 'n/a'."""
    text = as_text(cells)
    short_cells = text.filter(text.str.len_bytes() <= _LONGEST_NO_VALUE_BYTES).unique()
    placeholders = [cell for cell in short_cells if cell.lower() in NO_VALUE]
    return text.replace(placeholders, None) if placeholders else text


def word_key(word: str) -> str:
    """Return the key by which a word is looked up.

    'Not OK', 'not_ok' and 'NOT-OK' share a key, as do 1, 1.0 and 1,00. A symbol is its own key.
    """
    whole_number = re.fullmatch(r"\+?(-?)(\d+)(?:[.,]0*)?", word)
    if whole_number:
        sign, digits = whole_number.groups()
        return sign + (digits.lstrip("0") or "0")
    return slug(word) or word.replace("\ufe0f", "").strip()  # U+FE0F only asks for a symbol in colour.


def is_kind_of_failure(key: str) -> bool:
    """Return whether a word's key is an outcome such as fail-stuck. No word is a success by its start alone."""
    return key.startswith(("fail-", "failed-", "failure-"))


def parse_words(cells: pl.Series, words: Mapping[str, str], advice: str, keep_others: bool = False) -> ParsedColumn:
    """Look each cell up in `words`, whose keys come from `word_key`.

    Any other word is a problem whose message ends with `advice`. With `keep_others`, it is its own value.
    """
    text = as_text(cells)
    distinct_cells = text.drop_nulls().unique()
    values = {}
    problems = {}
    for cell in distinct_cells:
        meaning = words.get(word_key(cell)) if words else None
        if meaning is not None:
            values[cell] = meaning
        elif cell.lower() in NO_VALUE:
            continue
        elif keep_others:
            values[cell] = cell
        else:
            problems[cell] = f"'{cell[:QUOTED_CHARACTERS]}' is not a word that simgate knows here. {advice}"

    is_unchanged = len(values) == len(distinct_cells) and all(cell == value for cell, value in values.items())
    return ParsedColumn(text if is_unchanged else _look_up(text, values), _look_up(text, problems))


def _look_up(text: pl.Series, replacements: dict[str, str]) -> pl.Series:
    if not replacements:
        return no_problems(len(text))
    return text.replace_strict(replacements, default=None, return_dtype=pl.String)


def without_thousands_marks(counts: pl.Series) -> pl.Series:
    """Remove the marks from counts such as 1,300 and 1.300. A count is whole, so they cannot be decimal marks.

    1.000 stays as it is, since it may be 1.
    """
    if counts.dtype != pl.String:
        return counts
    text = as_text(counts)
    is_grouped = text.str.contains(r"^[1-9]\d{0,2}([.,]\d{3})+$") & ~text.str.contains(r"^\d+[.,]000$")
    return text.str.replace_all(r"[.,]", "").zip_with(is_grouped.fill_null(False), text)


def parse_numbers(
    cells: pl.Series, unit: str = "", scale: float = 1.0, decimal: DecimalMark | None = None
) -> ParsedColumn:
    """Parse cells as numbers in `unit`. A cell that names no unit of its own is multiplied by `scale`.

    Without `decimal`, 1,234 is read by the decimal mark that the column's other cells show, and is a problem where
    none does.
    """
    plain = _parse_plain_numbers(cells, decimal)
    if plain is not None and not plain.is_infinite().any():
        return ParsedColumn(plain.fill_nan(None) * scale, no_problems(len(cells)))

    raw = pl.col("raw")
    frame = _split_digits_and_unit(cells)
    number, is_unsettled = _number_from_digits(frame, decimal)
    factors = {"": scale} | UNITS[unit]
    value = number * pl.col("unit").replace_strict(factors, default=None, return_dtype=pl.Float64)

    unsettled = "'{}' may hold a decimal mark or a thousands mark. Set `decimal` in a mapping"
    not_a_number = f"'{{}}' is not a number in {unit}" if unit else "'{}' is not a number"
    problem = (
        pl.when(is_unsettled)
        .then(pl.format(unsettled, raw))
        .when(~value.is_finite().fill_null(False))
        .then(pl.format(not_a_number, raw.str.head(QUOTED_CHARACTERS)))
    )
    parsed = frame.select(value=pl.when(problem.is_null()).then(value), problem=problem)
    return ParsedColumn(parsed["value"], parsed["problem"])


def mark_guesses(cells: pl.Series, tables: pl.Series) -> pl.Series:
    """Return for each cell which decimal marks its table shows. `tables` says which table a cell is of.

    `parse_numbers` reads tables with equal answers together just as it reads each alone. The answer is null for a
    table of plain numbers, which needs no guess.
    """
    text = as_text(cells)
    is_odd = text.is_not_null() & text.cast(pl.Float64, strict=False).is_infinite().fill_null(True)
    frame = _split_digits_and_unit(cells).with_columns(table=tables, is_odd=is_odd)
    shows_comma, shows_point = _marks_shown()
    shown = pl.struct(comma=shows_comma.any().over("table"), point=shows_point.any().over("table"))
    return frame.select(pl.when(pl.col("is_odd").any().over("table")).then(shown)).to_series()


def _split_digits_and_unit(cells: pl.Series) -> pl.DataFrame:
    """Return the columns `raw`, `digits` and `unit`."""
    compact = pl.col("raw").str.to_lowercase().str.replace_all(r"[\s'\u2019_]", "").str.replace("\u2212", "-")
    frame = pl.DataFrame({"raw": as_text_or_null(cells)})
    return frame.with_columns(compact.str.extract_groups(_NUMBER_AND_UNIT).struct.unnest())


def _marks_shown() -> tuple[pl.Expr, pl.Expr]:
    """Return whether the column `digits` shows a decimal comma, as 1,5 and 1.234,5 do, and whether it shows a point."""
    digits = pl.col("digits")
    has_comma = digits.str.contains(",", literal=True)
    has_point = digits.str.contains(".", literal=True)
    grouped_by_commas = digits.str.contains(_GROUPED_BY_COMMAS)
    grouped_by_points = digits.str.contains(_GROUPED_BY_POINTS)
    is_ambiguous = digits.str.contains(_DECIMAL_OR_THOUSANDS)
    shows_comma = ~is_ambiguous & pl.when(has_point).then(grouped_by_points).otherwise(has_comma & ~grouped_by_commas)
    shows_point = ~is_ambiguous & pl.when(has_comma).then(grouped_by_commas).otherwise(has_point & ~grouped_by_points)
    return shows_comma, shows_point


def _parse_plain_numbers(cells: pl.Series, decimal: DecimalMark | None) -> pl.Series | None:
    """Parse a column quickly if every cell is blank or a number as a program writes it. Otherwise return None."""
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64)
    if decimal == ",":
        return None
    text = cells.cast(pl.String)
    numbers = text.cast(pl.Float64, strict=False)
    other_cells = text.filter(numbers.is_null())
    if not other_cells.str.len_bytes().sum() or not as_text(other_cells).count():
        return numbers
    cleaned = as_text(cells)
    numbers = cleaned.cast(pl.Float64, strict=False)
    return numbers if numbers.count() == cleaned.count() else None


def _number_from_digits(frame: pl.DataFrame, decimal: DecimalMark | None) -> tuple[pl.Expr, pl.Expr]:
    """Return the number in the frame's column `digits`, and whether nothing settles what its mark means."""
    digits = pl.col("digits")
    has_comma = digits.str.contains(",", literal=True)
    grouped_by_commas = digits.str.contains(_GROUPED_BY_COMMAS)
    is_ambiguous = digits.str.contains(_DECIMAL_OR_THOUSANDS)

    shows_comma, shows_point = _marks_shown()
    any_comma, any_point = frame.select(comma=shows_comma.any(), point=shows_point.any()).row(0)
    if decimal is None and any_comma != any_point:
        decimal = "," if any_comma else "."

    # 1.234 is a plain decimal unless another cell shows a decimal comma.
    is_unsettled = is_ambiguous & pl.lit(decimal is None) & (has_comma | pl.lit(any_comma))
    has_decimal_comma = shows_comma | (is_ambiguous & pl.lit(decimal == ","))
    plain_digits = (
        pl.when(has_decimal_comma)
        .then(digits.str.replace_all(".", "", literal=True).str.replace(",", "."))
        .when(grouped_by_commas)
        .then(digits.str.replace_all(",", ""))
        .otherwise(digits)
    )
    return plain_digits.cast(pl.Float64, strict=False), is_unsettled
