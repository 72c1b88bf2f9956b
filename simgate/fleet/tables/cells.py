"""Columns of cells as values. What cannot be read for certain is a problem, and is never guessed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import polars as pl

from simgate.system.text import slug

NO_VALUE = ("", "-", "--", "\u2013", "\u2014", "?", "n/a", "#n/a", "na", "nan", "null", "none", "nil", "nat", "\\n")
_YES = "1 true t yes y x oui ja si sim vrai wahr verdadero on ✓ ✔ ☑ ✅"
_NO = "0 false f no n non nein nao faux falsch falso off ✗ ✘ ✕ ❌ ☐"
YES_NO = dict.fromkeys(_YES.split(), "true") | dict.fromkeys(_NO.split(), "false")
# An x marks a flag as set. Beside an outcome it may as well mean a failure.
OUTCOMES = (
    {word: meaning for word, meaning in YES_NO.items() if word not in ("x", "on", "off")}
    | dict.fromkeys(("pass", "passed", "p", "success", "successful", "succeeded", "ok", "succes", "reussi"), "true")
    | dict.fromkeys(("fail", "failed", "failure", "unsuccessful", "nok", "not-ok", "ko", "ng", "echec"), "false")
)

_LOOKALIKES = (
    {chr(0xFEE0 + code): chr(code) for code in range(0x21, 0x7F)}  # Full-width letters and digits.
    | dict.fromkeys("\u00a0\u202f\u2009\u3000", " ")
    | dict.fromkeys("\0\u200b\ufeff", "")
)

UNITS: dict[str, dict[str, float]] = {
    "kg": {"kg": 1.0, "g": 1e-3, "lb": 0.45359237, "lbs": 0.45359237},
    "s": {"s": 1.0, "sec": 1.0, "secs": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0},
    "m": {"m": 1.0, "cm": 1e-2, "mm": 1e-3},
    "N": {"n": 1.0, "N": 1.0, "kn": 1e3, "kN": 1e3, "lbf": 4.4482216152605},
    "rad/s": {"rad/s": 1.0, "deg/s": 0.017453292519943295},
    "": {"%": 0.01},
}
"""By our unit: the units that a file may use instead, and their worth in ours."""

_NO_TEXT = pl.Series([None], dtype=pl.String)


@dataclass(frozen=True)
class ParsedColumn:
    value: pl.Series
    """Null where the cell is blank or has a problem."""
    problem: pl.Series


def as_text(cells: pl.Series) -> pl.Series:
    """Trimmed, out of stray quotes, in one spelling of each character, and null where blank."""
    text = cells.cast(pl.String)
    if not cells.dtype.is_float() and not text.str.contains(r"""[^ -~]|^[ "'=]| $|^$""").any():
        return text
    if text.str.contains(r"[^ -~]").any():
        text = text.str.replace_all(r"\x1b\[[0-9;]*m", "").str.replace_many(_LOOKALIKES).str.normalize("NFC")
    text = text.str.strip_chars()
    if text.str.starts_with('"').any() or text.str.starts_with("'").any() or text.str.starts_with('="').any():
        text = text.str.replace(r"""(?s)^=?"+([^"]*)"+$|^'([^']*)'?$""", "${1}${2}").str.strip_chars()
    if cells.dtype.is_float():
        text = text.str.strip_suffix(".0")
    return text.replace("", None)


def present(cells: pl.Series) -> pl.Series:
    """As text, and null too where the cell says that it has no value."""
    text = as_text(cells)
    blanks = [cell for cell in text.filter(text.str.len_bytes() <= 4).unique() if cell.lower() in NO_VALUE]
    return text.replace(blanks, None) if blanks else text


def word_key(word: str) -> str:
    """'Not OK', 'not_ok' and 'NOT-OK' are one word, as are 1, 1.0 and 1,00. A symbol stays itself."""
    if number := re.fullmatch(r"\+?(-?)(\d+)(?:[.,]0*)?", word):
        return number[1] + (number[2].lstrip("0") or "0")
    return slug(word) or word.replace("\ufe0f", "").strip()


def parse_words(cells: pl.Series, words: Mapping[str, str], advice: str, keep_others: bool = False) -> ParsedColumn:
    """Look each cell up in `words`, whose keys are word keys."""
    text, values, problems = as_text(cells), {}, {}
    for cell in (distinct := text.drop_nulls().unique()):
        if words and (key := word_key(cell)) in words:
            values[cell] = words[key]
        elif keep_others and cell.lower() not in NO_VALUE:
            values[cell] = cell
        elif cell.lower() not in NO_VALUE:
            problems[cell] = f"'{cell[:60]}' is not a word that simgate knows here. {advice}"

    def looked_up(found: dict[str, str]) -> pl.Series:
        return text.replace_strict(found, default=None, return_dtype=pl.String) if found else no_problems(len(text))

    unchanged = not problems and len(values) == len(distinct) and all(cell == value for cell, value in values.items())
    return ParsedColumn(text if unchanged else looked_up(values), looked_up(problems))


_NUMBER = r"^(?<digits>[-+]?[\d.,]*\d[.,]?(?:e[-+]?\d+)?)(?<unit>[a-z%/]*)$"
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}({mark}\d{{3}})+({other}\d*)?$"


def ungrouped(counts: pl.Series) -> pl.Series:
    """A count is whole, so 1,300 and 1.300 can only be thousands. 1.000 stays as it is."""
    if counts.dtype != pl.String:
        return counts
    text = as_text(counts)
    grouped = text.str.contains(r"^[1-9]\d{0,2}([.,]\d{3})+$") & ~text.str.contains(r"^\d+[.,]000$")
    return text.str.replace_all(r"[.,]", "").zip_with(grouped.fill_null(False), text)


def no_problems(length: int) -> pl.Series:
    return _NO_TEXT.new_from_index(0, length)


def _plain(cells: pl.Series, decimal: str | None) -> pl.Series | None:
    """The quick way, where every cell is blank or a number as a program writes it."""
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64)
    if decimal == ",":
        return None
    text = cells.cast(pl.String)
    plain = text.cast(pl.Float64, strict=False)
    rest = text.filter(plain.is_null())
    if not rest.str.len_bytes().sum() or not as_text(rest).count():
        return plain
    plain = as_text(cells).cast(pl.Float64, strict=False)
    return plain if plain.count() == as_text(cells).count() else None


def parse_numbers(
    cells: pl.Series, unit: str = "", scale: float = 1.0, decimal: Literal[".", ","] | None = None
) -> ParsedColumn:
    """Numbers in `unit`. A cell that names no unit of its own is multiplied by `scale`.

    1,234 is read as the column's other cells show their decimal mark, and is a problem where none does.
    """
    if (plain := _plain(cells, decimal)) is not None and not plain.is_infinite().any():
        return ParsedColumn(plain.fill_nan(None) * scale, no_problems(len(cells)))
    raw = pl.col("raw")
    bare = raw.str.to_lowercase().str.replace_all(r"[\s'\u2019_]", "").str.replace("\u2212", "-")
    frame = pl.DataFrame({"raw": present(cells)}).with_columns(bare.str.extract_groups(_NUMBER).struct.unnest())
    digits = pl.col("digits")
    by_comma = digits.str.contains(_GROUPED.format(mark=",", other=r"\."))
    by_point = digits.str.contains(_GROUPED.format(mark=r"\.", other=","))
    has_comma, has_point = digits.str.contains(",", literal=True), digits.str.contains(".", literal=True)
    torn = digits.str.contains(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$")
    shows_comma = ~torn & pl.when(has_point).then(by_point).otherwise(has_comma & ~by_comma)
    shows_point = ~torn & pl.when(has_comma).then(by_comma).otherwise(has_point & ~by_point)
    comma, point = frame.select(comma=shows_comma.any(), point=shows_point.any()).row(0)
    mark = decimal or ("," if comma and not point else "." if point and not comma else None)
    unsure = torn & pl.lit(mark is None) & (has_comma | pl.lit(comma))
    as_comma = shows_comma | (torn & pl.lit(mark == ","))
    number = (
        pl.when(as_comma).then(digits.str.replace_all(".", "", literal=True).str.replace(",", "."))
        .when(by_comma).then(digits.str.replace_all(",", ""))
        .otherwise(digits)
        .cast(pl.Float64, strict=False)
    )  # fmt: skip
    value = number * pl.col("unit").replace_strict({"": scale} | UNITS[unit], default=None, return_dtype=pl.Float64)
    problem = (
        pl.when(unsure).then(pl.format(("'{}' may hold a decimal mark or a thousands mark. "
            "Set `decimal` in a mapping"), raw))
        .when(~value.is_finite().fill_null(False))
        .then(pl.format(f"'{{}}' is not a number{f' in {unit}' if unit else ''}", raw.str.head(60)))
    )  # fmt: skip
    return ParsedColumn(*frame.select(value=pl.when(problem.is_null()).then(value), problem=problem).get_columns())
