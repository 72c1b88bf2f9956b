"""White space and line ends do not change what a text table says."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgate.fleet.tables import delimited
from tests.support.tables import read_cells

LINE_ENDS = ["\n", "\r\n", "\r", "\r\r\n", "\r\r\r\n", "\n\r"]
HEADERS = ["timestamp", "target_q_0", "actual_q_0"]
NUMBERS = st.integers(-9999, 9999).map(lambda number: str(number / 100))
GAPS = st.sampled_from([" ", "   ", "\t", "\t\t", " \t "])


@given(
    st.lists(st.lists(NUMBERS, min_size=3, max_size=3), min_size=2, max_size=6),
    st.tuples(GAPS, GAPS),
    st.sampled_from(["", "  "]),
    st.sampled_from(LINE_ENDS),
    st.sampled_from([1, 40, 10_000]),
)
def test_a_recording_reads_alike_with_any_white_space(tmp_path, monkeypatch, rows, gaps, indent, line_end, block):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    header_gap, row_gap = gaps
    lines = [header_gap.join(HEADERS), *(indent + row_gap.join(row) for row in rows)]
    headers, read_rows = read_cells(tmp_path / "log.csv", "".join(line + line_end for line in lines).encode())
    assert [header for header in headers if header] == HEADERS
    assert [[cell.strip() for cell in cells if cell] for _, _, *cells in read_rows] == rows
    assert [headers.index(name) for name in HEADERS] == [at for at, cell in enumerate(read_rows[0][2:]) if cell]


def test_doubled_line_ends_keep_the_row_numbers_that_excel_shows(tmp_path):
    _, rows = read_cells(tmp_path / "a.csv", b"checkpoint,success\r\r\nv1,yes\r\r\nv1,no\r\r\n")
    assert rows == [(3, None, "v1", "yes"), (5, None, "v1", "no")]


def test_a_header_may_be_a_comment_as_numpy_writes_it(tmp_path):
    headers, rows = read_cells(tmp_path / "a.csv", b"# time cmd_1 pos_1\n0.0 1 2\n0.1 3 4\n")
    assert headers == ["time", "cmd_1", "pos_1"]
    assert rows[1][2:] == ("0.1", "3", "4")


@pytest.mark.parametrize(
    ("text", "last_row"),
    [
        ("robot id\tcheckpoint\tsuccess\ncell 2\tv1\tyes\ncell 3\tv1\tno\n", ("cell 3", "v1", "no")),
        ("date\tresult\tnotes\n2026-01-05 10:00\tyes\n2026-01-05 11:00\tno\n", ("2026-01-05 11:00", "no", "")),
        ("time\tcmd_1\tpos_1\n0\t1\t2\n1\t1\t2\n2\t\t3\n", ("2", "", "3")),
    ],
)
def test_spaces_and_blanks_stay_in_their_cells_between_tabs(tmp_path, text, last_row):
    _, rows = read_cells(tmp_path / "a.tsv", text.encode())
    assert rows[-1][2:] == last_row
