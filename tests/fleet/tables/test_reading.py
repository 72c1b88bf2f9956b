"""A table gives the same dates, numbers and trials however it was saved, or is refused with a reason."""

import csv
import gzip
import io
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.mapping import NO_MAPPING
from simgate.fleet.plugins import FleetPlugins
from simgate.fleet.reading import read_file
from simgate.fleet.sources.folder import FolderSource
from simgate.fleet.tables import delimited
from simgate.fleet.tables.cells import parse_numbers
from simgate.fleet.tables.dates import parse_times

TIMES = st.datetimes(datetime(1991, 1, 1), datetime(2025, 12, 31)).map(
    lambda time: time.replace(microsecond=0, tzinfo=UTC)
)
CLEAR_SPELLINGS = [
    datetime.isoformat,
    lambda time: time.astimezone(timezone(timedelta(hours=-5, minutes=-30))).isoformat(" "),
    lambda time: f"{time:%Y/%m/%d %H:%M:%S}",
    lambda time: f"{time:%d %B %Y %H:%M:%S}",
    lambda time: f"{time:%b %d, %Y %I:%M:%S %p}",
    lambda time: f"{time:%a, %d %b %Y %H:%M:%S} GMT",
    lambda time: f'"{time:%Y-%m-%dT%H:%M:%S}.000Z"',
    lambda time: f"{time:%Y%m%dT%H%M%S}",
    *(lambda time, per_s=per_s: str(int(time.timestamp()) * per_s) for per_s in (1, 10**3, 10**6, 10**9)),
]
NOTES = st.text('abé ,;"\t|\n€', max_size=12).map(lambda text: f"n{text}.")
TRIALS = st.lists(st.tuples(TIMES, st.booleans(), NOTES), min_size=1, max_size=8)
WORDS = [("yes", "no"), ("PASS", "Fail"), ("1", "0"), ("TRUE", "FALSE"), ("✓", "✗")]


def read(path, data):
    path.write_bytes(data)
    with read_file(path, path.name, FolderSource(path), NO_MAPPING, FleetPlugins()) as reading:
        assert reading.good_rows + len(reading.quarantine) <= reading.total_rows
        return reading


@given(st.lists(st.tuples(TIMES, st.sampled_from(CLEAR_SPELLINGS)), min_size=1, max_size=12))
def test_one_column_may_spell_its_dates_in_many_ways(spelled):
    assert parse_times(pl.Series([spell(time) for time, spell in spelled])).value.to_list() == [
        time for time, _ in spelled
    ]


@given(st.lists(TIMES, min_size=1, max_size=5), st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%Y"]))
def test_a_date_that_may_be_read_two_ways_is_right_or_refused_and_never_guessed(times, form):
    parsed, settled = parse_times(pl.Series([f"{time:{form}}" for time in times])), any(time.day > 12 for time in times)
    for time, value, problem in zip(times, parsed.value, parsed.problem, strict=True):
        assert (
            value.date() == time.date() if settled or time.day == time.month else "day-first or month-first" in problem
        )


@given(TIMES, st.sampled_from(["Europe/Paris", "America/New_York", "Asia/Kolkata", "Australia/Sydney"]))
def test_a_time_with_no_offset_is_in_the_mappings_zone(time, zone):
    parsed = parse_times(pl.Series([f"{time.astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M:%S}"]), zone)
    assert parsed.value[0] == time or "clock change" in parsed.problem[0]


@given(TIMES, st.sampled_from(["%Y-%m", "%m/%Y", "%B %Y", "%b-%Y"]))
def test_a_month_alone_is_its_first_day(time, form):
    assert parse_times(pl.Series([f"{time:{form}}"])).value[0] == datetime(time.year, time.month, 1, tzinfo=UTC)


@given(st.lists(st.text("0123456789-/.:, TZ+eanMar", max_size=24), min_size=1, max_size=8))
def test_a_cell_gives_a_value_or_a_problem_and_never_both(cells):
    for parsed in (parse_times(pl.Series(cells)), parse_numbers(pl.Series(cells))):
        assert not (parsed.value.is_not_null() & parsed.problem.is_not_null()).any()


@given(st.lists(st.decimals(-99_999, 99_999, places=2), min_size=1, max_size=8), st.booleans(), st.booleans())
def test_numbers_read_alike_with_either_decimal_mark(numbers, comma, grouped):
    cells = [f"{number:{',' if grouped else ''}.2f}".translate({44: 46, 46: 44} if comma else {}) for number in numbers]
    assert parse_numbers(pl.Series(cells)).value.to_list() == pytest.approx(list(map(float, numbers)))


@settings(max_examples=60)
@given(TRIALS, st.data())
def test_a_sheet_gives_the_same_trials_however_it_was_kept(tmp_path, monkeypatch, trials, data):
    def pick(*options):
        return data.draw(st.sampled_from(options))

    encoding = pick("utf-8", "utf-8-sig", "utf-16", "cp1252", "xlsx")
    words, gap = pick(*WORDS[: 4 if encoding == "cp1252" else 5]), pick([], [""])
    headers = [
        pick(str.upper, str.title, " {} ".format)(h) for h in ("trial\nid", "date", "checkpoint", "success", "notes")
    ]
    rows = [
        [n, pick(*CLEAR_SPELLINGS)(time), "v1", words[not won], note] for n, (time, won, note) in enumerate(trials, 1)
    ]
    rows.insert(data.draw(st.integers(0, len(rows))), pick([], [""] * 5))
    total = pick([], [["Total", "", "", f"{sum(won for _, won, _ in trials)}/{len(trials)}", ""]])
    grid = [gap + row for row in (*pick([], [["Week 12, line 2"], []]), headers, *rows, *total)]
    if encoding == "xlsx":
        with xlsxwriter.Workbook(saved := io.BytesIO()) as book:
            book.add_worksheet("Read me").write(0, 0, "Filled in by the night shift")
            sheet = book.add_worksheet("Data")
            for number, row in enumerate(grid):
                sheet.write_row(number, 0, row)
        content = saved.getvalue()
    else:
        quoting = pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
        csv.writer(
            text := io.StringIO(), delimiter=pick(*",;\t"), lineterminator=pick("\n", "\r\n"), quoting=quoting
        ).writerows(grid)
        content = text.getvalue().encode(encoding)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", pick(1, 60, 10_000))
    reading = read(tmp_path / "sheet.csv", pick(bytes, gzip.compress)(content))
    torn = set(reading.quarantine["reason"])
    if torn:  # A note may look like rows that an open quotation mark swallowed.
        assert all("quotation mark" in reason for reason in torn) and any("\n" in note for _, _, note in trials)
    else:
        assert reading.rows.select("time", "success", "notes").rows() == [
            (t, str(won).lower(), n) for t, won, n in trials
        ]


@given(
    st.binary(max_size=60),
    st.sampled_from(
        [
            b"",
            b"checkpoint,success\n",
            b"time,cmd_1,pos_1\n1,2,3\n",
            b"PAR1",
            b"PK\3\4",
            b"\x89MCAP0\r\n",
            b"#ROSBAG V2.0\n",
            b"SQLite format 3\0",
            b'{"type": ',
        ]
    ),
)
@settings(max_examples=100)
def test_any_bytes_are_read_or_refused_with_a_reason(tmp_path, junk, start):
    try:
        assert read(tmp_path / "junk.csv", start + junk).total_rows >= 0
    except InputError as error:
        assert len(str(error)) > 10


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (lambda: gzip.compress(b"checkpoint,success\n" + b"v,1\n" * (20 << 20), 6), "bytes for each packed byte"),
        (lambda: ",".join(f"c{i}" for i in range(limits.COLUMNS + 1)).encode() + b"\n", "10,000 columns"),
        (lambda: b"[" * 100_000, "nested more than 32 deep"),
        (lambda: b"checkpoint,success\nv," + b"1" * (5 << 20), "characters in one line"),
    ],
    ids=["bomb", "columns", "nesting", "line"],
)
def test_a_file_past_a_limit_is_refused_with_the_limit(tmp_path, data, complaint):
    with pytest.raises(InputError, match=complaint):
        read(tmp_path / "big.csv", data())
