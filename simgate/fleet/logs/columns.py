"""Which columns of a table of telemetry hold its signals and its flags, and what its clock counts."""

import polars as pl

from simgate.errors import InputError
from simgate.fleet.logs import naming
from simgate.fleet.logs.flags import Flag, flags_named
from simgate.fleet.logs.recording import Channel
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.tables.base import Sheet
from simgate.fleet.tables.cells import UNITS, YES_NO, parse_numbers, parse_words, present
from simgate.system.text import slug, some

_CLOCK_ONLY = r"^(\d{1,3}):(\d{2}):(\d{2}(?:[.,]\d+)?)$"


def find_signals(sheet: Sheet, mapping: SourceMapping, taken: set[int]) -> dict[int, Channel]:
    """By column. `taken` are the columns that hold something else."""
    names = ["" if index in taken else header for index, header in enumerate(sheet.headers)]
    if mapping.signals is None:
        found = {i: channel for i, channel in naming.by_names(names).items() if _numeric(sheet.head[str(i)])}
    else:
        found = naming.by_patterns(names, mapping.signals)
        for _, _, pattern in naming.each_pattern(mapping.signals):
            if not any(map(naming.matcher(pattern).fullmatch, sheet.headers)):
                listed = some([header[:60] for header in sheet.headers if header], 40)
                raise InputError(f"no column matches '{pattern}', which the mapping names. Its columns are: {listed}.")
    return naming.with_joint_names(found, mapping.joints)


def find_flags(sheet: Sheet) -> list[tuple[int, Flag]]:
    """A column named `latency` or `delay` is a flag only if it holds no other number than 0 and 1."""
    return [
        (index, flag)
        for index, header in enumerate(sheet.headers)
        for flag in flags_named(header)
        if flag.values is not None or _true_or_false(sheet.head[str(index)])
    ]


def _numeric(cells: pl.Series) -> bool:
    parsed = parse_numbers(cells, decimal="," if cells.cast(pl.String).str.contains(",").any() else None)
    return cells.dtype != pl.Boolean and parsed.value.count() >= parsed.problem.count()


def _true_or_false(cells: pl.Series) -> bool:
    parsed = parse_words(cells, YES_NO, "")
    return parsed.value.count() >= 4 * parsed.problem.count()


def elapsed_scale(sheet: Sheet, column: int, mapping: SourceMapping) -> float | None:
    """Seconds for each unit, where the clock counts from when the robot or the recording started. None for dates."""
    cells = sheet.head[str(column)]
    if cells.dtype in (pl.Datetime, pl.Date) or not len(text := present(cells).drop_nulls()):
        return None
    if text.str.contains(_CLOCK_ONLY).mean() > 0.5:  # type: ignore[operator]
        return 1.0
    numbers = parse_numbers(text, decimal="," if text.str.contains(",").any() else None).value.drop_nulls()
    if 2 * len(numbers) <= len(text):
        return None
    unit = mapping.units.get("time") or sheet.units.get(column) or slug(sheet.headers[column]).rpartition("-")[2]
    scale, usual = UNITS["s"].get(unit), numbers.sort()[len(numbers) // 2]
    if usual * (scale or 1.0) >= 1e8:
        return None
    # A spreadsheet's day numbers look like a controller that has been up for half a day, but move far more slowly.
    steps = numbers.diff().abs().filter(numbers.diff() != 0).sort()
    days = scale is None and 30_000 < usual < 70_000 and len(steps) and steps[len(steps) // 2] < 4e-4
    return None if days else scale or 1.0


def as_seconds(cells: pl.Series) -> pl.Series:
    """09:30:05 becomes a count of seconds. Other cells stay as they are."""
    if cells.dtype.is_numeric() or not (text := cells.cast(pl.String)).str.contains(":", literal=True).any():
        return cells
    parts = (
        text.str.strip_chars().str.replace(",", ".").str.extract_groups(_CLOCK_ONLY).struct.unnest().cast(pl.Float64)
    )
    return (parts["1"] * 3600 + parts["2"] * 60 + parts["3"]).cast(pl.String).fill_null(text)
