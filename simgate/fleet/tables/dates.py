"""Parse dates and times in the spellings that people and programs write, several of them in one column.

Polars checks the calendar and converts the zones. The patterns that find a date's parts are simgate's own, because no
parser at hand is safe here. Polars infers one format for a whole column, and both it and python-dateutil guess at
03/04/2025. python-dateutil also reads 'UTC+2' as two hours behind UTC, takes '12' and 'monday' for dates, knows only
English months, and is about twelve times slower.
"""

from typing import Literal

import polars as pl

from simgate.fleet.tables.cells import QUOTED_CHARACTERS, ParsedColumn, as_text, as_text_or_null, no_problems
from simgate.system.text import slug

DateOrder = Literal["day-first", "month-first"]
UTC_DATETIME = pl.Datetime("us", "UTC")

# A number is a time since 1970 if, in some unit, it lies between 1973 and 2128.
_EARLIEST_EPOCH_S = 1e8
_LATEST_EPOCH_S = 5e9
# A number is a spreadsheet's count of days if it lies between 1982 and 2091.
_EARLIEST_SPREADSHEET_DAY = 30_000
_LATEST_SPREADSHEET_DAY = 70_000
_SPREADSHEET_DAY_OF_1970 = 25_569
_MS_PER_DAY = 86_400_000

_LOCAL_FORMAT = "%Y-%m-%d %H:%M:%S%.f"
_MONTH_NAMES = (
    "january janvier januar enero",
    "february fevrier februar febrero",
    "march mars marz mrz marzo",
    "april avril abril",
    "may mai mayo",
    "june juin juni junio",
    "july juillet juli julio",
    "august aout agosto",
    "september septembre septiembre",
    "october octobre oktober octubre",
    "november novembre noviembre",
    "december decembre dezember diciembre",
)

# The patterns below are matched against lower case.
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+"
_CLOCK = (
    r"(?<hour>\d{1,2})[:h](?<minute>\d{2})(?::(?<second>\d{2})(?:[.,](?<fraction>\d+))?)?\s*(?:(?<am_pm>[ap])\.?m\.?)?"
)
_OFFSET = r"(?:\s*(?:(?<utc>z|utc|gmt)?\s*(?:(?<sign>[-+])(?<offset_h>\d{1,2}):?(?<offset_min>\d{2})?)?))"
_MARK = r"\s*(?:[/,;@|_\u00b7\u2022\u2013\u2014]|--?)\s*"
_AT = r",?\s+(?:(?:at|@|um|à|a las?)\s+)?"
_DATE_AND_CLOCK = rf"^(?:{_WEEKDAY})?(?<date>.+?)(?:(?:t|:|\st\s?|{_MARK}|{_AT}){_CLOCK}{_OFFSET})?$"
_CLOCK_THEN_DATE = rf"^(\d{{1,2}}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?)(?:{_MARK}|\s(?:on\s)?)(.+)$"
_DATE_AND_OFFSET = r"^\d{4}-\d\d-\d\d ?-(?:0\d|1[0-2]):[03]0$"
"""XML Schema writes a day in New York as 2025-03-14-05:00, so this may not be a time of day."""
_MONTH_NAME = r"(?<month_name>\p{L}{3,})\.?"
_DAY = r"(?<day>\d{1,2})(?:st|nd|rd|th|er)?"
_DATE_PATTERNS = (
    r"^(?<year>\d{4})[-/.]\s?(?<month>\d{1,2})(?:[-/.]\s?(?<day>\d{1,2}))?\.?$",  # 2025/3/14
    r"^(?<year>(?:19|20)\d{2})(?<month>\d{2})(?<day>\d{2})$",  # 20250314
    r"^(?<left>\d{1,2})[-/.]\s?(?<right>\d{1,2})[-/.]\s?(?<year>\d{4}|\d{2})$",  # 14.03.25 or 3/14/2025
    r"^(?<year>(?:19|20)\d{2})(?<month>0[1-9]|1[0-2])$",  # 202503
    r"^(?<month>\d{1,2})[-/.](?<year>\d{4})$",  # 03/2025
    rf"^{_DAY}[-/. ]*(?:of |de )?{_MONTH_NAME}[-/, ]*(?:de )?(?<year>\d{{4}}|\d{{2}})$",  # 14th of march 2025
    rf"^{_MONTH_NAME}[-/ ]*{_DAY}[-/, ]+(?<year>\d{{4}}|\d{{2}})$",  # mar 14, 2025
    rf"^{_MONTH_NAME}[-/, ]*(?<year>\d{{4}})$",  # march 2025
    rf"^(?<year>\d{{4}})[-/ ]+{_MONTH_NAME}(?:[-/ ]+{_DAY})?$",  # 2025-mar-14
)
_DATE_PARTS = ("year", "month", "day", "month_name", "left", "right")
"""`left` and `right` are a day and a month in an order that is yet to be settled."""
_SHOWS_DAY_FIRST = (pl.col("left") > 12) & (pl.col("right") <= 12)
_SHOWS_MONTH_FIRST = (pl.col("right") > 12) & (pl.col("left") <= 12)
_NUMERIC_PARTS = ("year", "month", "day", "left", "right", "hour", "minute", "second", "offset_h", "offset_min")


def parse_times(cells: pl.Series, zone: str = "UTC", order: DateOrder | None = None) -> ParsedColumn:
    """Parse cells as times in UTC. A time with no offset is in `zone`, and a month with no day is its first day.

    Without `order`, 03/04/2025 is read in the order that the column's other dates show, and is a problem where none
    does.
    """
    times = _convert_whole_column(cells, zone)
    if times is not None:
        return ParsedColumn(times, no_problems(len(cells)))

    raw = as_text_or_null(cells.dt.to_string("iso:strict") if cells.dtype.is_temporal() else cells)
    frame = pl.DataFrame({"raw": raw}).with_columns(value=_machine_written_time(zone), problem=pl.lit(None, pl.String))
    remaining = frame.filter(pl.col("value").is_null())["raw"].drop_nulls().unique()
    if len(remaining):
        by_spelling = _parse_spellings(remaining, zone, order)
        by_row = frame.select("raw").join(by_spelling, on="raw", how="left", maintain_order="left")
        frame = frame.with_columns(pl.col("value").fill_null(by_row["value"]), by_row["problem"])
    return ParsedColumn(frame["value"], frame["problem"])


def order_guesses(cells: pl.Series, tables: pl.Series) -> pl.Series:
    """Return for each cell which orders of day and month its table shows. `tables` says which table a cell is of.

    `parse_times` reads tables with equal answers together just as it reads each alone.
    """
    parts = _split_into_parts(as_text_or_null(cells)).with_columns(table=tables)
    shown = pl.struct(
        day_first=_SHOWS_DAY_FIRST.any().over("table"), month_first=_SHOWS_MONTH_FIRST.any().over("table")
    )
    return parts.select(shown).to_series()


def join_date_and_clock(dates: pl.Series, clocks: pl.Series) -> pl.Series:
    """Join a column of dates with a column of times of day. A cell of `clocks` that has its own date is used alone."""
    date = pl.col("date").str.replace(r"[T ]00:00:00(\.0+)?$", "")
    clock = pl.col("clock")
    is_time_of_day = clock.str.contains(r"^\d{1,2}[:h]\d{2}")
    has_own_date = clock.str.contains(r"^\d{4}-|^\d{9}")
    joined = pl.when(is_time_of_day).then(date + " " + clock).when(has_own_date).then(clock).otherwise(date)
    return pl.DataFrame({"date": as_text(dates), "clock": as_text_or_null(clocks)}).select(joined).to_series()


def _convert_whole_column(cells: pl.Series, zone: str) -> pl.Series | None:
    """Convert a column that needs no parsing: typed times, or seconds since 1970. Return None for any other."""
    if isinstance(cells.dtype, pl.Datetime) and (cells.dtype.time_zone or zone == "UTC"):
        zoned = cells if cells.dtype.time_zone else cells.dt.replace_time_zone("UTC")
        return zoned.dt.convert_time_zone("UTC").dt.cast_time_unit("us")
    if cells.dtype.is_temporal():
        return None
    seconds = cells.cast(pl.Float64, strict=False)
    if seconds.is_between(_EARLIEST_EPOCH_S, _LATEST_EPOCH_S).fill_null(False).all():
        return (seconds * 1e6).round().cast(pl.Int64).cast(UTC_DATETIME)
    return None


def _machine_written_time(zone: str) -> pl.Expr:
    """Parse the column `raw` where it has an ISO time, a time since 1970 or a spreadsheet's count of days."""
    raw = pl.col("raw")
    starts_with_year = pl.when(raw.str.contains(r"^\d{4}-")).then(raw)
    iso_with_offset = starts_with_year.str.to_datetime("%+", time_unit="us", time_zone="UTC", strict=False)

    is_local_iso = raw.str.contains(r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d{1,9})?)?$")
    is_date_alone = raw.str.len_bytes() == len("2025-03-14")
    with_clock = pl.when(is_date_alone).then(raw + " 00:00:00").otherwise(raw.str.replace("T", " "))
    local_iso = pl.when(is_local_iso).then(with_clock).str.to_datetime(_LOCAL_FORMAT, time_unit="us", strict=False)

    number = raw.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    local = local_iso.fill_null(_spreadsheet_time(number))
    return pl.coalesce(iso_with_offset, _epoch_time(raw, number), _local_to_utc(local, zone))


def _epoch_time(raw: pl.Expr, number: pl.Expr) -> pl.Expr:
    """Convert a time since 1970 in s, ms, µs or ns. Its size tells its unit."""
    # Whole nanoseconds have more digits than a float keeps.
    integer = raw.cast(pl.Int64, strict=False)
    readings_us = [pl.when(integer.is_between(10**17, 5 * 10**18)).then(integer // 1000)]
    for ticks_per_s in (1, 1e3, 1e6, 1e9):
        is_in_range = number.is_between(_EARLIEST_EPOCH_S * ticks_per_s, _LATEST_EPOCH_S * ticks_per_s)
        time_us = (number * (1e6 / ticks_per_s)).round().cast(pl.Int64, strict=False)
        readings_us.append(pl.when(is_in_range).then(time_us))
    return pl.coalesce(readings_us).cast(UTC_DATETIME)


def _spreadsheet_time(days: pl.Expr) -> pl.Expr:
    """Convert a spreadsheet's count of days to a local time, to the millisecond."""
    is_in_range = days.is_between(_EARLIEST_SPREADSHEET_DAY, _LATEST_SPREADSHEET_DAY)
    time_ms = pl.when(is_in_range).then((days - _SPREADSHEET_DAY_OF_1970) * _MS_PER_DAY)
    return (time_ms.round().cast(pl.Int64, strict=False) * 1000).cast(pl.Datetime("us"))


def _local_to_utc(local: pl.Expr, zone: str) -> pl.Expr:
    """Convert a time in `zone`. It is null where a clock change skips or repeats it."""
    return local.dt.replace_time_zone(zone, ambiguous="null", non_existent="null").dt.convert_time_zone("UTC")


def _parse_spellings(raw: pl.Series, zone: str, order: DateOrder | None) -> pl.DataFrame:
    """Parse distinct cells as people write them, and return the columns `raw`, `value` and `problem`."""
    parts = _split_into_parts(raw)
    left = pl.col("left")
    right = pl.col("right")
    if order is None:
        order = _order_shown_by(parts)
        is_day_first = (left > 12) | ((right <= 12) & pl.lit(order == "day-first"))
    else:
        is_day_first = pl.lit(order == "day-first")
    is_ambiguous = pl.lit(order is None) & (left <= 12) & (right <= 12) & (left != right)

    parts = parts.with_columns(local=_local_time(parts, is_day_first))
    value = _utc_time(zone)
    cell = pl.col("raw").str.head(QUOTED_CHARACTERS)
    ambiguous = "'{}' may be day-first or month-first, and nothing settles it. Set `date_order` in a mapping"
    unreadable = "'{}' is not a date that simgate can read. Write it as 2025-03-14 09:30"
    in_clock_change = f"'{{}}' is skipped or repeated by a clock change in {zone}. Add its offset from UTC"
    problem = (
        pl.when(is_ambiguous)
        .then(pl.format(ambiguous, cell))
        .when(pl.col("local").is_null())
        .then(pl.format(unreadable, cell))
        .when(value.is_null())
        .then(pl.format(in_clock_change, cell))
    )
    return parts.select("raw", value=pl.when(problem.is_null()).then(value), problem=problem)


def _split_into_parts(raw: pl.Series) -> pl.DataFrame:
    """Return `raw` with a column for each group of the patterns. A part that a cell lacks is null."""
    text = pl.col("raw").str.to_lowercase().str.replace_all(r"\s+", " ")
    # File names write the clock without colons: 20250314_093000 and 2025-03-14_09-30-00.
    text = text.str.replace(r"^(\d{8})[t_ -]?(\d{2})(\d{2})(\d{2})", "${1}t${2}:${3}:${4}")
    text = text.str.replace(r"^(\d{4}-\d\d-\d\d)[t_ -](\d\d)-(\d\d)-(\d\d)", "${1}t${2}:${3}:${4}")
    text = text.str.replace(r"(\d(?: at)?) (\d{1,2})\.(\d\d)\.(\d\d)( ?[ap]m)?$", "${1} ${2}:${3}:${4}${5}")
    text = text.str.replace(r" ?\((\d{1,2}:\d\d[^()]*)\)$", " ${1}")  # 2025-03-14 (09:30)
    text = text.str.replace(_CLOCK_THEN_DATE, "${2} ${1}")
    text = pl.when(~text.str.contains(_DATE_AND_OFFSET)).then(text)
    frame = pl.DataFrame({"raw": raw}).with_columns(text.str.extract_groups(_DATE_AND_CLOCK).struct.unnest())

    patterns = {f"match{index}": pattern for index, pattern in enumerate(_DATE_PATTERNS)}
    matches = [pl.col("date").str.extract_groups(pattern).alias(name) for name, pattern in patterns.items()]
    date_parts = []
    for part in _DATE_PARTS:
        groups = [pl.col(name).struct[part] for name, pattern in patterns.items() if f"<{part}>" in pattern]
        date_parts.append(pl.coalesce(groups).alias(part))
    frame = frame.with_columns(matches).with_columns(date_parts)
    return frame.with_columns(pl.col(_NUMERIC_PARTS).cast(pl.Int64, strict=False))


def _order_shown_by(parts: pl.DataFrame) -> DateOrder | None:
    """Return the order that dates such as 14/03/2025 show, or None if there are none or they disagree."""
    shown = parts.select(day_first=_SHOWS_DAY_FIRST.any(), month_first=_SHOWS_MONTH_FIRST.any())
    any_day_first, any_month_first = shown.row(0)
    if any_day_first == any_month_first:
        return None
    return "day-first" if any_day_first else "month-first"


def _local_time(parts: pl.DataFrame, is_day_first: pl.Expr) -> pl.Expr:
    """Put the parts together as a time with no zone. It is null where no such date or time exists."""
    year = pl.col("year")
    full_year = pl.when(year < 70).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year)

    month_numbers = {name: _month_number(name) for name in parts["month_name"].drop_nulls().unique()}
    named_month = pl.col("month_name").replace_strict(month_numbers, default=None, return_dtype=pl.Int64)
    month = pl.coalesce("month", named_month, pl.when(is_day_first).then("right").otherwise("left"))
    day = pl.coalesce("day", pl.when(is_day_first).then("left").otherwise("right"), 1)

    hour = pl.col("hour")
    am_pm = pl.col("am_pm")
    hour_of_24 = pl.when(am_pm.is_null() | (hour > 12)).then(hour).otherwise(hour % 12 + 12 * (am_pm == "p"))

    text = pl.format(
        "{}-{}-{} {}:{}:{}.{}",
        full_year,
        month,
        day,
        hour_of_24.fill_null(0),
        pl.col("minute").fill_null(0),
        pl.col("second").fill_null(0),
        pl.col("fraction").fill_null("0").str.head(6),
    )
    return text.str.to_datetime(_LOCAL_FORMAT, time_unit="us", strict=False)


def _utc_time(zone: str) -> pl.Expr:
    """Convert the column `local` by the cell's own offset, or by `zone` where it has none."""
    local = pl.col("local")
    sign = pl.col("sign")
    unsigned_min = (pl.col("offset_h") * 60 + pl.col("offset_min").fill_null(0)).fill_null(0)
    offset = pl.duration(minutes=unsigned_min * pl.when(sign == "-").then(-1).otherwise(1))
    has_offset = pl.col("utc").is_not_null() | sign.is_not_null()
    return pl.when(has_offset).then((local - offset).dt.replace_time_zone("UTC")).otherwise(_local_to_utc(local, zone))


def _month_number(name: str) -> int | None:
    """Return the number of the only month that has a name starting with `name`, or None."""
    prefix = slug(name)
    numbers = []
    for number, names in enumerate(_MONTH_NAMES, 1):
        if any(full_name.startswith(prefix) for full_name in names.split()):
            numbers.append(number)
    return numbers[0] if len(numbers) == 1 else None
