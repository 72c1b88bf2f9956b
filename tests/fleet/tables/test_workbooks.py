"""Each kind of workbook is read, within the same limits."""

from datetime import datetime

import pytest

from simgate.errors import InputError
from tests.support.tables import read_cells
from tests.support.workbooks import ods_cell, ods_row, ods_workbook, xlsb_workbook

HEADERS = ["checkpoint", "success"]
FAR_CELL = ods_row("", 900_000) + ods_row(ods_cell(None, 'table:number-columns-repeated="900"') + ods_cell("x"))
MANY_SPACES = ods_cell("x").replace("x</", '<text:s text:c="900000000"/></')


def test_an_ods_keeps_its_types_and_its_row_numbers(tmp_path):
    rows = [["Week 12"], [], ["date", "success", "payload"], [datetime(2026, 1, 5, 9, 30), True, 1.5]]
    headers, read_rows = read_cells(tmp_path / "a.ods", ods_workbook(rows))
    assert headers == rows[2]
    assert read_rows == [(4, None, "2026-01-05T09:30:00", "True", "1.5")]


def test_merged_and_repeated_cells_of_an_ods_apply_to_each_row(tmp_path):
    merged = ods_row(ods_cell("v1", 'table:number-rows-spanned="3"') + ods_cell("yes"))
    covered = ods_row("<table:covered-table-cell/>" + ods_cell("no"), repeats=2)
    _, rows = read_cells(tmp_path / "a.ods", ods_workbook([HEADERS], merged + covered))
    assert [row[2:] for row in rows] == [("v1", "yes"), ("v1", "no"), ("v1", "no")]


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (ods_workbook([HEADERS], FAR_CELL), "cells in a sheet"),
        (ods_workbook([HEADERS], ods_row(ods_cell("x", 'table:number-columns-repeated="999"'), 99_999)), "cells in a"),
        (ods_workbook([HEADERS], ods_row(MANY_SPACES)), "bytes when unpacked"),
        (ods_workbook([HEADERS], "<open>"), "does not open as a workbook"),
        (ods_workbook([HEADERS])[:300], "does not open as a workbook"),
        (xlsb_workbook({(0, 0): "checkpoint", (900_000, 900): "x"}), "cells in a sheet"),
    ],
    ids=["stray cell", "repeats", "spaces", "broken", "cut short", "stray cell in xlsb"],
)
def test_a_workbook_that_is_too_large_or_broken_is_refused(tmp_path, data, complaint):
    with pytest.raises(InputError, match=complaint):
        read_cells(tmp_path / "a.ods", data)
