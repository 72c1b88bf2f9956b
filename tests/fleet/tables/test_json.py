"""JSON gives the same table in each shape that programs write."""

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgate.fleet.tables import json_cells
from tests.support.tables import read_cells, read_contents

REPORTS = [
    {"robot": "r1", "description": "The tote tipped over"},
    {"robot": "r2", "description": "The wrist hit a shelf"},
]
KEYED = dict(zip(["Shift A", "Shift B"], REPORTS, strict=True))
WITH_KEYS = [{"record key": key} | report for key, report in KEYED.items()]
LEAVES = st.sampled_from([None, True, False, 1, 2.5, "", "é", 'a,"b"', "\ud83d"])
KEYS = st.sampled_from(["a", "b", "a.b", "0"])
VALUES = st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=4)


@pytest.fixture
def records_in(tmp_path):
    def read(document):
        text = document if isinstance(document, str) else json.dumps(document, indent=1)
        headers, rows = read_cells(tmp_path / "a.json", text.encode())
        return [dict(zip(headers, cells, strict=True)) for _, _, *cells in rows]

    return read


@pytest.mark.parametrize("document", [KEYED, {"incidents": KEYED}, {"data": KEYED}, {"export": {"items": KEYED}}])
def test_keys_name_their_records(records_in, document):
    assert records_in(document) == WITH_KEYS


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table"])
def test_each_orient_of_pandas_gives_the_same_records(records_in, orient):
    assert records_in(pd.DataFrame(REPORTS).to_json(orient=orient)) == REPORTS


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
def test_an_index_of_names_gives_keys_and_one_of_times_gives_times(records_in, orient):
    assert records_in(pd.DataFrame(REPORTS, index=list(KEYED)).to_json(orient=orient)) == WITH_KEYS
    timed = pd.DataFrame(REPORTS, index=pd.to_datetime(["2026-01-05", "2026-01-06"]))
    assert records_in(timed.to_json(orient=orient, date_format="iso"))[1]["time"].startswith("2026-01-06")


@pytest.mark.parametrize(
    "document",
    [
        {name: [report[name] for report in REPORTS] for name in REPORTS[0]},
        [list(REPORTS[0]), *(list(report.values()) for report in REPORTS)],
        {"response": {"items": REPORTS}},
    ],
)
def test_columns_rows_and_wrapped_lists_are_records_too(records_in, document):
    assert records_in(document) == REPORTS


def test_values_beside_keyed_records_apply_to_each_except_the_files_id(records_in):
    document = {"id": "day-3", "checkpoint": "v1", "trials": {"t1": {"success": True}, "t2": {"success": False}}}
    assert records_in(document)[1] == {"file.id": "day-3", "checkpoint": "v1", "record key": "t2", "success": "False"}


def test_a_list_beside_keyed_records_is_named_as_not_read(tmp_path):
    document = {"incidents": KEYED, "crew": [{"who": "day shift", "size": 3}]}
    contents = read_contents(tmp_path / "a.json", json.dumps(document).encode())
    assert len(contents.rows) == 2
    assert list(contents.unread_sheets) == ["crew"]


def test_a_comment_above_a_document_does_not_make_it_json_lines(records_in):
    assert records_in("// exported nightly\n" + json.dumps(KEYED)) == WITH_KEYS


def test_a_key_fills_in_only_for_a_missing_id(records_in):
    document = {"a": REPORTS[0] | {"id": "R-7"}, "b": REPORTS[1]}
    assert [record["id"] for record in records_in(document)] == ["R-7", "b"]


def test_a_broken_record_among_keyed_ones_is_a_flawed_row(tmp_path):
    _, rows = read_cells(tmp_path / "a.json", json.dumps({"incidents": KEYED | {"Shift C": "lost"}}).encode())
    assert [flaw for _, flaw, *_ in rows] == [None, None, "it is not a JSON object"]


@pytest.mark.parametrize(
    "report",
    [
        {"description": "It fell", "joints": {"j1": {"speed": 1, "code": 3}, "j2": {"speed": 2, "code": 0}}},
        {"type": "collision", "speed": [0.1, 0.2], "time": [1, 2]},
        {"robot": {"id": "r1"}, "details": {"description": "It fell"}},
        {"incident": {"description": "It fell"}},
        {"id": "R-1", "description": ["It fell.", "Nobody was near."]},
        {"robot": {"id": "r1", "type": "arm"}, "task": {"id": "t1", "type": "pick"}},
        {"details": {"description": "It fell"}, "history": {"h1": {"type": "opened"}, "h2": {"type": "closed"}}},
    ],
)
def test_a_single_report_with_parts_stays_one_record(records_in, report):
    (record,) = records_in(report)
    assert "record key" not in record


def test_numbers_stay_as_they_were_written(records_in):
    lines = '{"checkpoint": 1.10, "id": 123456789012345678901}\n{"checkpoint": 1e3, "late": null}\n'
    assert records_in(lines) == [
        {"checkpoint": "1.10", "id": "123456789012345678901", "late": ""},
        {"checkpoint": "1e3", "id": "", "late": ""},
    ]


@given(
    st.lists(st.dictionaries(KEYS, VALUES), min_size=1, max_size=3), st.sampled_from([1, 2, 100]), st.integers(1, 40)
)
def test_flattening_by_column_and_by_record_agree(tmp_path, monkeypatch, records, chunk_records, batch_cells):
    data = "".join(json.dumps(record) + "\n" for record in [{"id": 1}, *records, *records]).encode()
    with monkeypatch.context() as patch:
        patch.setattr(json_cells, "MAX_SHAPES", 0)
        by_record = read_cells(tmp_path / "a.jsonl", data)
    with monkeypatch.context() as patch:
        patch.setattr(json_cells, "CHUNK_RECORDS", chunk_records)
        patch.setattr(json_cells, "BATCH_CELLS", batch_cells)
        assert read_cells(tmp_path / "a.jsonl", data) == by_record
