"""People set a date apart from its time of day in many ways."""

from datetime import UTC, datetime

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from simgate.fleet.tables.dates import parse_times

SEPARATORS = [" / ", "/", ", ", ",", " - ", "-", " \u2013 ", " at ", ", at ", " @ ", "@", " | ", "; ", " um ", " à "]
DATE_FORMS = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%a %d/%m/%y"]
CLOCK_FORMS = ["%H:%M:%S", "%I:%M:%S %p"]
TIMES = st.datetimes(datetime(2001, 1, 1), datetime(2030, 1, 1)).map(
    lambda time: time.replace(microsecond=0, tzinfo=UTC)
)


@settings(max_examples=8)
@given(TIMES)
def test_any_usual_separator_may_lie_between_a_date_and_a_time(time):
    forms = [date + separator + clock for date in DATE_FORMS for separator in SEPARATORS for clock in CLOCK_FORMS]
    forms += ["%H:%M:%S %Y-%m-%d", "%H:%M:%S / %d.%m.%Y", "%d/%b/%Y:%H:%M:%S +0000", "%Y-%m-%d (%H:%M:%S)"]
    forms += ["%Y-%m-%d at %H.%M.%S"]
    parsed = parse_times(pl.Series([time.strftime(form) for form in forms]), order="day-first")
    assert [form for form, value in zip(forms, parsed.value, strict=True) if value != time] == []


def test_what_may_be_an_offset_or_a_span_is_not_taken_for_a_time():
    cells = ["2026-05-04-05:00", "2026-05-04 - 08:15 - 09:30", "2026-05-04 / 2026-05-05", "2026-05-04 / 25:00"]
    assert parse_times(pl.Series(cells)).problem.null_count() == 0
