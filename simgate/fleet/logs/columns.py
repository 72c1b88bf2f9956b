"""Find the signals and the flags among the columns of a table of telemetry, and tell what its clock counts."""

from typing import Literal

import polars as pl

from simgate.errors import InputError
from simgate.fleet.logs import naming
from simgate.fleet.logs.attitude import guess_attitude
from simgate.fleet.logs.flags import Flag, flags_from_name
from simgate.fleet.logs.recording import Channel
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.tables.base import Sheet
from simgate.fleet.tables.cells import UNITS, YES_NO, as_text_or_null, parse_numbers, parse_words
from simgate.system.text import short_list, slug

_TIME_OF_DAY = r"^(\d{1,3}):(\d{2}):(\d{2}(?:[.,]\d+)?)$"
_LEAST_UNIX_TIME_S = 1e8
"""A clock that reads this much, which is over three years, gives dates."""


def find_signals(sheet: Sheet, mapping: SourceMapping, taken: set[int]) -> dict[int, Channel]:
    """Return the channel of each column that is a signal. `taken` has the columns known to be something else."""
    names = ["" if index in taken else header for index, header in enumerate(sheet.headers)]
    if mapping.signals is None:
        guesses = naming.guess_signals(names)
        guesses |= guess_attitude({index: name for index, name in enumerate(names) if index not in guesses})
        signals = {index: channel for index, channel in guesses.items() if _is_numeric(sheet.head[str(index)])}
    else:
        signals = naming.match_signals(names, mapping.signals)
        for _, _, pattern in naming.each_pattern(mapping.signals):
            if not naming.matches_any(pattern, sheet.headers):
                listed = short_list([header[:60] for header in sheet.headers if header], 40)
                raise InputError(f"no column matches '{pattern}', which the mapping names. Its columns are: {listed}.")
    return naming.with_joint_names(signals, mapping.joints)


def find_flags(sheet: Sheet) -> list[tuple[int, Flag]]:
    """Return each flag that a header names, with its column.

    A column that is not one of codes has to read as true or false. So one named `latency` or `delay` is a flag if it
    contains 0 and 1, and is none if it contains other numbers.
    """
    flags = []
    for index, header in enumerate(sheet.headers):
        for flag in flags_from_name(header):
            if flag.values is not None or _is_true_or_false(sheet.head[str(index)]):
                flags.append((index, flag))
    return flags


def elapsed_clock_scale(sheet: Sheet, column: int, mapping: SourceMapping) -> float | None:
    """Return the seconds per unit of a clock that counts from when the robot or the recording started.

    Return None if the column contains dates.
    """
    cells = sheet.head[str(column)]
    if cells.dtype in (pl.Datetime, pl.Date):
        return None
    text = as_text_or_null(cells).drop_nulls()
    if not len(text):
        return None
    if text.str.contains(_TIME_OF_DAY).sum() > len(text) / 2:
        return 1.0
    numbers = parse_numbers(text, decimal=_decimal_comma(text)).value.drop_nulls()
    if len(numbers) <= len(text) / 2:
        return None
    header_suffix = slug(sheet.headers[column]).rpartition("-")[2]
    unit = mapping.units.get("time") or sheet.units.get(column) or header_suffix
    scale = UNITS["s"].get(unit)
    if _middle_value(numbers) * (scale or 1.0) >= _LEAST_UNIX_TIME_S:
        return None
    if scale is None and _are_day_numbers(numbers):
        return None
    return scale or 1.0


def time_of_day_to_seconds(cells: pl.Series) -> pl.Series:
    """Turn each cell such as 09:30:05 into a count of seconds. Other cells stay as they are."""
    if cells.dtype.is_numeric():
        return cells
    text = cells.cast(pl.String)
    if not text.str.contains(":", literal=True).any():
        return cells
    groups = text.str.strip_chars().str.replace(",", ".").str.extract_groups(_TIME_OF_DAY)
    hours, minutes, seconds = groups.struct.unnest().cast(pl.Float64).get_columns()
    return (hours * 3600 + minutes * 60 + seconds).cast(pl.String).fill_null(text)


def _is_numeric(cells: pl.Series) -> bool:
    """Return whether at least half of the filled cells are numbers."""
    parsed = parse_numbers(cells, decimal=_decimal_comma(cells.cast(pl.String)))
    return cells.dtype != pl.Boolean and parsed.value.count() >= parsed.problem.count()


def _is_true_or_false(cells: pl.Series) -> bool:
    """Return whether at least four in five of the filled cells say true or false."""
    parsed = parse_words(cells, YES_NO, "")
    return parsed.value.count() >= 4 * parsed.problem.count()


def _decimal_comma(text: pl.Series) -> Literal[","] | None:
    return "," if text.str.contains(",").any() else None


def _are_day_numbers(numbers: pl.Series) -> bool:
    """Return whether the numbers are a spreadsheet's dates, which count days.

    Those look like the seconds of a controller that has been up for half a day, but move far more slowly.
    """
    if not 30_000 < _middle_value(numbers) < 70_000:
        return False
    steps = numbers.diff().abs().filter(numbers.diff() != 0)
    return len(steps) > 0 and _middle_value(steps) < 4e-4


def _middle_value(numbers: pl.Series) -> float:
    middle: float = numbers.sort()[len(numbers) // 2]
    return middle
