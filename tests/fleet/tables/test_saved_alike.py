"""Ingest gives the same answer for a sheet in each ordinary way of saving it."""

import json
from datetime import UTC, datetime

import pandas as pd
import pytest

from simgate.fleet.store import FleetStore
from tests.support.tables import read_contents
from tests.support.workbooks import ods_workbook, xlsb_workbook

HEADERS = ["id", "date", "robot", "description"]
ROWS = [
    ["Night 1", "2026-05-04 / 22:10:05", "amr-1", "The tote tipped over"],
    ["Night 2", "2026-05-05 @ 23:40:00", "amr-2", "The wrist hit a shelf"],
]
GRID = [HEADERS, *ROWS]
FRAME = pd.DataFrame(ROWS, columns=HEADERS)
SAVED = {
    "comma.csv": FRAME.to_csv(index=False).encode(),
    "doubled.csv": FRAME.to_csv(index=False, lineterminator="\r\r\n").encode(),
    "spaces.csv": FRAME.to_csv(index=False, sep=" ", lineterminator="\r\r\n").encode(),
    "keyed.json": FRAME.set_index("id").to_json(orient="index").encode(),
    "columns.json": FRAME.set_index("id").to_json().encode(),
    "split.json": FRAME.set_index("id").to_json(orient="split").encode(),
    "table.json": FRAME.to_json(orient="table").encode(),
    "doubled.jsonl": FRAME.to_json(orient="records", lines=True).replace("\n", "\r\r\n").encode(),
    "calc.ods": ods_workbook(GRID),
    "binary.xlsb": xlsb_workbook(
        {(row, column): text for row, cells in enumerate(GRID) for column, text in enumerate(cells)}
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_reports_read_alike(tmp_path, name):
    contents = read_contents(tmp_path / name, SAVED[name])
    assert contents.kind == "incidents"
    assert contents.total_rows == 2
    assert contents.rows.select("id", "time", "robot", "description").rows() == [
        ("Night 1", datetime(2026, 5, 4, 22, 10, 5, tzinfo=UTC), "amr-1", "The tote tipped over"),
        ("Night 2", datetime(2026, 5, 5, 23, 40, tzinfo=UTC), "amr-2", "The wrist hit a shelf"),
    ]


def test_a_records_own_id_comes_before_its_key(tmp_path):
    keyed = {key: {"ticket": f"T-{key}", "description": "It fell"} for key in ("a", "b")}
    assert read_contents(tmp_path / "a.json", json.dumps(keyed).encode()).rows["id"].to_list() == ["T-a", "T-b"]


@pytest.mark.slow
def test_an_inbox_of_these_formats_is_ingested_once(workspace, simgate, tmp_path):
    inbox = tmp_path / "sent"
    inbox.mkdir()
    samples = [f"{80 + tick * 0.008:.3f} 0.5{tick} 0.4{tick} {3 if tick > 2 else 1}" for tick in range(5)]
    lines = ["timestamp target_q_0 actual_q_0 safety_status", *samples, ""]
    (inbox / "recording.csv").write_bytes("\r\r\n".join(lines).encode())
    (inbox / "keyed.json").write_text(json.dumps({f"Try {n}": {"description": "The lid jammed"} for n in (1, 2, 3)}))
    (inbox / "calc.ods").write_bytes(SAVED["calc.ods"])

    for _ in range(2):
        simgate("ingest", str(inbox))
        incidents = FleetStore(workspace.fleet).incidents()
        assert sorted(incidents["ref"].drop_nulls()) == ["Night 1", "Night 2", "Try 1", "Try 2", "Try 3"]
        assert incidents["type"].drop_nulls().to_list() == ["protective_stop"]
