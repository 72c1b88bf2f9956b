"""Give a log that has no time column a clock, from the rate at which its rows were written."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from simgate.fleet.headers import USUAL_HEADERS, header_slugs
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.tables.base import Sheet


def with_row_clock(sheet: Sheet, mapping: SourceMapping) -> Sheet:
    """Add the column `elapsed_s` if the mapping gives `rate_hz` and the sheet has no time of its own."""
    has_time = "time" in mapping.columns or not set(header_slugs(sheet.headers)).isdisjoint(
        USUAL_HEADERS["log"]["time"]
    )
    rate_hz = mapping.rate_hz
    if not rate_hz or has_time or mapping.kind not in (None, "log"):
        return sheet
    width = len(sheet.headers)
    has_a_number = pl.any_horizontal(
        pl.col(str(index)).cast(pl.String).str.contains(r"^\W*\d") for index in range(width)
    )

    def batches() -> Iterator[pl.DataFrame]:
        earlier_samples = 0
        for batch in sheet.batches():
            is_sample = batch.select(has_a_number.fill_null(False)).to_series()  # A blank row takes no time.
            elapsed_s = (is_sample.cast(pl.Int64).cum_sum() + earlier_samples - 1) / rate_hz
            earlier_samples += int(is_sample.sum())
            yield batch.with_columns(pl.when(is_sample).then(elapsed_s).alias(str(width)))

    return replace(sheet, headers=[*sheet.headers, "elapsed_s"], batches=batches)
