"""Dates and times in the spellings that people and programs write, several of them in one column."""

from typing import Literal

import polars as pl

from simgate.fleet.tables.cells import ParsedColumn, as_text, no_problems, present
from simgate.system.text import slug

DateOrder = Literal["day-first", "month-first"]
UTC = pl.Datetime("us", "UTC")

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
_ZONE = r"(?:\s*(?:(?<utc>z|utc|gmt)?\s*(?:(?<sign>[-+])(?<zone_h>\d{1,2}):?(?<zone_m>\d{2})?)?))"
_CLOCK = (
    r"(?<hour>\d{1,2})[:h](?<minute>\d{2})(?::(?<second>\d{2})(?:[.,](?<fraction>\d+))?)?\s*(?:(?<half>[ap])\.?m\.?)?"
)
_STAMP = rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?(?<date>.+?)(?:(?:t|_|,?\s+(?:at\s+)?){_CLOCK}{_ZONE})?$"
_NAME = r"(?<name>\p{L}{3,})\.?"
_DAY = r"(?<day>\d{1,2})(?:st|nd|rd|th|er)?"
_DATES = (
    r"^(?<year>\d{4})[-/.]\s?(?<month>\d{1,2})(?:[-/.]\s?(?<day>\d{1,2}))?\.?$",
    r"^(?<year>(?:19|20)\d{2})(?<month>\d{2})(?<day>\d{2})$",
    r"^(?<first>\d{1,2})[-/.]\s?(?<other>\d{1,2})[-/.]\s?(?<year>\d{4}|\d{2})$",
    r"^(?<month>\d{1,2})[-/.](?<year>\d{4})$",
    rf"^{_DAY}[-/. ]*(?:of |de )?{_NAME}[-/, ]*(?:de )?(?<year>\d{{4}}|\d{{2}})$",
    rf"^{_NAME}[-/ ]*{_DAY}[-/, ]+(?<year>\d{{4}}|\d{{2}})$",
    rf"^{_NAME}[-/, ]*(?<year>\d{{4}})$",
    rf"^(?<year>\d{{4}})[-/ ]+{_NAME}(?:[-/ ]+{_DAY})?$",
)
_PARTS = ("year", "month", "day", "name", "first", "other")


def parse_times(cells: pl.Series, zone: str = "UTC", order: DateOrder | None = None) -> ParsedColumn:
    """Times in UTC. One with no offset is in `zone`, and a month with no day is its first.

    03/04/2025 is read in the order that the column's other dates show, and is a problem where none does.
    """
    if isinstance(cells.dtype, pl.Datetime) and (cells.dtype.time_zone or zone == "UTC"):
        known = cells if cells.dtype.time_zone else cells.dt.replace_time_zone("UTC")
        return ParsedColumn(known.dt.convert_time_zone("UTC").dt.cast_time_unit("us"), no_problems(len(cells)))
    numbers = cells.cast(pl.Float64, strict=False) if not cells.dtype.is_temporal() else None
    if numbers is not None and numbers.is_between(1e8, 5e9).fill_null(False).all():
        return ParsedColumn((numbers * 1e6).round().cast(pl.Int64).cast(UTC), no_problems(len(cells)))
    raw = present(cells.dt.to_string("iso:strict") if cells.dtype.is_temporal() else cells)
    frame = pl.DataFrame({"raw": raw}).with_columns(value=_quick(zone), problem=pl.lit(None, pl.String))
    rest = frame.filter(pl.col("value").is_null())["raw"].drop_nulls().unique()
    if len(rest):
        spelled = frame.select("raw").join(_spelled(rest, zone, order), on="raw", how="left", maintain_order="left")
        frame = frame.with_columns(pl.col("value").fill_null(spelled["value"]), spelled["problem"])
    return ParsedColumn(frame["value"], frame["problem"])


def join_date_and_clock(dates: pl.Series, clocks: pl.Series) -> pl.Series:
    """From a sheet's two columns. Where the second holds a whole time of its own, that stands."""
    date, clock = pl.col("date").str.replace(r"[T ]00:00:00(\.0+)?$", ""), pl.col("clock")
    return pl.DataFrame({"date": as_text(dates), "clock": present(clocks)}).select(
        pl.when(clock.str.contains(r"^\d{1,2}[:h]\d{2}")).then(date + " " + clock)
        .when(clock.str.contains(r"^\d{4}-|^\d{9}")).then(clock)
        .otherwise(date)
    ).to_series()  # fmt: skip


def _quick(zone: str) -> pl.Expr:
    """ISO times, times since 1970 in s, ms, µs or ns, and a spreadsheet's day numbers."""
    raw = pl.col("raw")
    iso = (
        pl.when(raw.str.contains(r"^\d{4}-"))
        .then(raw)
        .str.to_datetime("%+", time_unit="us", time_zone="UTC", strict=False)
    )
    local = (
        pl.when(raw.str.contains(r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d{1,9})?)?$"))
        .then(pl.when(raw.str.len_bytes() == 10).then(raw + " 00:00:00").otherwise(raw.str.replace("T", " ")))
        .str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    )
    number = raw.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    micros = pl.coalesce(
        raw.cast(pl.Int64, strict=False).pipe(
            lambda whole: pl.when(whole.is_between(10**17, 5 * 10**18)).then(whole // 1000)
        ),
        *(
            pl.when(number.is_between(1e8 * per_s, 5e9 * per_s)).then(
                (number * (1e6 / per_s)).round().cast(pl.Int64, strict=False)
            )
            for per_s in (1, 1e3, 1e6, 1e9)
        ),
    )
    day_ms = (
        pl.when(number.is_between(30_000, 70_000))
        .then((number - 25_569) * 86_400_000)
        .round()
        .cast(pl.Int64, strict=False)
    )
    return pl.coalesce(iso, micros.cast(UTC), _in_zone(local.fill_null((day_ms * 1000).cast(pl.Datetime("us"))), zone))


def _in_zone(local: pl.Expr, zone: str) -> pl.Expr:
    return local.dt.replace_time_zone(zone, ambiguous="null", non_existent="null").dt.convert_time_zone("UTC")


def _month_number(name: str) -> int | None:
    found = {number for number, names in enumerate(_MONTH_NAMES, 1) for n in names.split() if n.startswith(slug(name))}
    return found.pop() if len(found) == 1 else None


def _spelled(raw: pl.Series, zone: str, order: DateOrder | None) -> pl.DataFrame:
    text = pl.col("raw").str.to_lowercase().str.replace_all(r"\s+", " ")
    text = text.str.replace(r"^(\d{8})[t_ -]?(\d{2})(\d{2})(\d{2})", "${1}t${2}:${3}:${4}")
    text = text.str.replace(r"^(\d{4}-\d\d-\d\d)[t_ -](\d\d)-(\d\d)-(\d\d)", "${1}t${2}:${3}:${4}")
    frame = pl.DataFrame({"raw": raw}).with_columns(text.str.extract_groups(_STAMP).struct.unnest())
    frame = frame.with_columns(
        pl.col("date").str.extract_groups(form).alias(f"form{i}") for i, form in enumerate(_DATES)
    )
    frame = frame.with_columns(
        pl.coalesce(pl.col(f"form{i}").struct[part] for i, form in enumerate(_DATES) if f"<{part}>" in form).alias(part)
        for part in _PARTS
    )
    numbers = ("year", "month", "day", "first", "other", "hour", "minute", "second", "zone_h", "zone_m")
    frame = frame.with_columns(pl.col(numbers).cast(pl.Int64, strict=False))
    year, month, day, first, other, hour, minute, second, zone_h, zone_m = map(pl.col, numbers)
    if order is None:
        days, months = frame.select(
            days=((first > 12) & (other <= 12)).any(), months=((other > 12) & (first <= 12)).any()
        ).row(0)
        order = None if days == months else "day-first" if days else "month-first"
        day_first = (first > 12) | ((other <= 12) & pl.lit(order == "day-first"))
    else:
        day_first = pl.lit(order == "day-first")
    torn = pl.lit(order is None) & (first <= 12) & (other <= 12) & (first != other)
    names = {name: _month_number(name) for name in frame["name"].drop_nulls().unique()}
    named = pl.col("name").replace_strict(names, default=None, return_dtype=pl.Int64)
    half = pl.col("half")
    stamp = pl.format(
        "{}-{}-{} {}:{}:{}.{}",
        pl.when(year < 70).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year),
        pl.coalesce(month, named, pl.when(day_first).then(other).otherwise(first)),
        pl.coalesce(day, pl.when(day_first).then(first).otherwise(other), 1),
        pl.when(half.is_null() | (hour > 12)).then(hour).otherwise(hour % 12 + 12 * (half == "p")).fill_null(0),
        minute.fill_null(0),
        second.fill_null(0),
        pl.col("fraction").fill_null("0").str.head(6),
    )
    frame = frame.with_columns(local=stamp.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False))
    local, sign = pl.col("local"), pl.col("sign")
    offset = pl.duration(
        minutes=(zone_h * 60 + zone_m.fill_null(0)).fill_null(0) * pl.when(sign == "-").then(-1).otherwise(1)
    )
    value = (
        pl.when(pl.col("utc").is_not_null() | sign.is_not_null())
        .then((local - offset).dt.replace_time_zone("UTC"))
        .otherwise(_in_zone(local, zone))
    )
    cell = pl.col("raw").str.head(60)
    problem = (
        pl.when(torn)
        .then(pl.format(("'{}' may be day-first or month-first, and nothing settles it. "
            "Set `date_order` in a mapping"), cell))
        .when(local.is_null()).then(pl.format(("'{}' is not a date that simgate can read. "
            "Write it as 2025-03-14 09:30"), cell))
        .when(value.is_null())
        .then(pl.format(f"'{{}}' is skipped or repeated by a clock change in {zone}. Add its offset from UTC", cell))
    )  # fmt: skip
    return frame.select("raw", value=pl.when(problem.is_null()).then(value), problem=problem)
