"""An inbox gives exactly the same results when its sheets are checked together as when they are read one by one."""

import json
import random
from pathlib import Path

import pytest

from simgate.fleet import ingest, pooling, read_ahead
from simgate.fleet.ingest import ingest_files
from simgate.fleet.mapping import NO_MAPPING
from simgate.fleet.sources import folder
from simgate.fleet.store import FleetStore
from simgate.fleet.table_reading import RowCollector
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.scaffold import create_workspace

# A sheet draws a column's cells from one of its lists, so each sheet has habits of its own.
CELLS = {
    "date": [
        ["2025-03-14", "2025-03-15", "2025-05-20"],
        ["2025-03-14 23:30:00", "2025-03-15 01:30:00", "2025-03-14 23:30:20", "2025-06-01 08:00:00"],
        ["14/03/2025", "04/03/2025"],
        ["03/14/2025", "04/03/2025"],
        ["04/03/2025", "05/05/2025"],
        ["2025-03-14", "", "1970-01-01"],
    ],
    "payload_kg": [["1.250", "2"], ["1,5", "1,250", "1.250"], ["1.5", "1,250"], ["1,250", "2 kg"], ["", "3"]],
    "robot": [["cell-1"], ["cell-2", "Cell 1", ""]],
    "description": [["Dropped a part", " hit the table", "Total loss of grip"], ["struck an operator", "stopped"]],
    "checkpoint": [["v1"], ["v1"], ["v1", "v2"]],
    "success": [["yes", "no"], ["1", "0"], ["pass", "fail"], ["3/4", "yes"], ["yes", "maybe", ""]],
    "notes": [[""], ["fine", "struck an operator", ""]],
    "score": [["0.5", "0.125"], ["0,5", "0,125"], ["1.000", "1"]],
    "successes": [["2", "4"], ["1", "2/3"]],
    "trials": [["4"], ["4", "8"]],
    "revision": [[""], ["", "1", "2"]],
    "session": [["am"], ["pm"]],
    "start_id": [["s1", "s2", "s3"]],
    "weather": [["dry"], ["wet", "dry"]],
}
LAYOUTS = [
    ["incident_id", "date", "robot", "description", "payload_kg"],
    ["date", "description", "weather"],
    ["trial_id", "date", "robot", "checkpoint", "success", "notes"],
    ["trial_id", "date", "checkpoint", "success", "revision", "session"],
    ["date", "checkpoint", "success", "score", "weather"],
    ["checkpoint", "date", "successes", "trials"],
    ["trial_id", "start_id", "date", "checkpoint", "success"],
    ["trial_id", "checkpoint", "success"],
]
UNREADABLE = ["", "a;b\n1;2\n", 'incident_id,description\n1,"never closed\n']


def draw_rows(rng: random.Random, headers: list[str]) -> list[list[str]]:
    choices = {header: rng.choice(CELLS[header]) for header in headers if header in CELLS}
    prefix = rng.choice(["", "0", "T-", f"R{rng.randrange(1000)}-", f"R{rng.randrange(1000)}-"])
    rows = []
    for number in range(1, rng.randint(2, 4)):
        row_id = prefix + str(rng.choice([number, number, number, 1]))
        rows.append([rng.choice(choices[header]) if header in choices else row_id for header in headers])
    return rows


def as_file(rng: random.Random, headers: list[str], rows: list[list[str]]) -> str:
    if rng.random() < 0.1:
        return json.dumps([dict(zip(headers, row, strict=True)) for row in rows])
    lines = [";".join(row) for row in [headers, *rows]]
    ending = rng.choice([""] * 8 + ["\n", "Total;2\n", "# checked\n", lines[0], lines[-1] + ";surplus"])
    return "\n".join(lines) + "\n" + ending


def draw_deliveries(seed: int, files: int) -> list[dict[str, str]]:
    """Return two deliveries of files by name, with copies, edited versions and files that cannot be read."""
    rng = random.Random(seed)
    layouts = [LAYOUTS[seed % 2], *rng.sample(LAYOUTS[2:], 2)]
    tables: list[tuple[list[str], list[list[str]]]] = []
    deliveries = []
    for _ in range(2):
        delivery = {}
        for number in rng.sample(range(2 * files), files):
            headers = rng.choice(layouts)
            rows = draw_rows(rng, headers)
            if tables and rng.random() < 0.3:
                headers, earlier_rows = rng.choice(tables)
                edit = draw_rows(rng, headers)[0]
                column = rng.randrange(len(headers) + 1)
                rows = [[*row[:column], *edit[column : column + 1], *row[column + 1 :]] for row in earlier_rows]
            tables.append((headers, rows))
            is_readable = rng.random() < 0.95
            delivery[f"{number:03}.csv"] = as_file(rng, headers, rows) if is_readable else rng.choice(UNREADABLE)
        deliveries.append(delivery)
    return deliveries


def deliver(root: Path, delivery: dict[str, str]) -> ingest.IngestResult:
    if not root.exists():
        create_workspace(root, empty=True)
    workspace = WorkspaceFolder(root)
    for name, text in delivery.items():
        Path(workspace.inbox, name).write_text(text)
    return ingest_files(workspace, [str(workspace.inbox)], lambda name: NO_MAPPING, [], retry=False)


def all_results(root: Path, deliveries: list[dict[str, str]]) -> dict[str, object]:
    """Return what each ingest reported and all that was stored, without the times of the ingests."""
    results: dict[str, object] = {}
    for number, delivery in enumerate(deliveries):
        result = deliver(root, delivery)
        results[f"receipts {number}"] = [receipt.model_dump(exclude={"taken_at"}) for receipt in result.receipts]
        results[f"refused {number}"] = result.refused
    store = FleetStore(WorkspaceFolder(root).fleet)
    for name in ("incidents", "trials", "remarks", "quarantine", "mended"):
        results[name] = store._table(name).drop("taken_at", strict=False).to_dicts()
    results["unread"] = store.unread
    return results


def read_one_by_one(monkeypatch: pytest.MonkeyPatch) -> None:
    """Make ingest read each file in its turn, and compare it with the whole store."""
    monkeypatch.setattr(read_ahead.ReadAhead, "fill", lambda *_: None)
    monkeypatch.setattr(FleetStore, "trials_to_compare", lambda store, *_: store.trial_history())
    monkeypatch.setattr(FleetStore, "remarks_on", lambda store, *_: store.remarks())
    monkeypatch.setattr(FleetStore, "incident_history", lambda store, *_: store._table("incidents"))
    monkeypatch.setattr(FleetStore, "may_resolve_quarantine", lambda *_: True)


@pytest.fixture(autouse=True)
def _no_waits_or_pages(monkeypatch):
    monkeypatch.setattr(folder, "QUIET_S", 0)
    monkeypatch.setattr(ingest.data_docs, "MAX_PAGES", 0)


@pytest.fixture
def pooled(monkeypatch):
    """Provide the list of the sheets that a pool has finished. An error in a pool fails the test."""
    finished = []
    finish_with = RowCollector.finish_with

    def record(collector, *arguments):
        finished.append(collector)
        finish_with(collector, *arguments)

    monkeypatch.setattr(RowCollector, "finish_with", record)
    monkeypatch.setattr(read_ahead, "FILE_ERRORS", ())
    return finished


SLOW = [pytest.mark.slow]
EXHAUSTIVE = [pytest.mark.slow, pytest.mark.exhaustive]


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=SLOW if seed < 3 else EXHAUSTIVE) for seed in range(16)])
def test_a_mixed_inbox_reads_as_it_does_one_by_one(tmp_path, monkeypatch, pooled, seed):
    deliveries = draw_deliveries(seed, files=30)
    monkeypatch.setattr(read_ahead, "MAX_FILES", 25)
    monkeypatch.setattr("simgate.fleet.store.SEARCHES_BEFORE_INDEX", 0)
    together = all_results(tmp_path / "together", deliveries)
    assert len(pooled) >= 10

    read_one_by_one(monkeypatch)
    alone = all_results(tmp_path / "alone", deliveries)
    for name, expected in alone.items():
        assert together[name] == expected, name


def test_each_sheet_keeps_its_own_date_order_and_decimal_mark(tmp_path, pooled):
    header = "incident_id;date;description;payload_kg\n"
    delivery = {
        "german.csv": f"{header}G-1;04/03/2025;slip;1,250\nG-2;14/03/2025;slip;1,5\n",
        "american.csv": f"{header}A-1;04/03/2025;slip;1,250\nA-2;03/14/2025;slip;1.5\n",
        "unsettled.csv": f"{header}U-1;04/03/2025;slip;1\nU-2;2025-03-14;slip;1,250\n",
    }
    store = deliver(tmp_path / "workspace", delivery).store
    read = {row["ref"]: (row["time"].month, row["payload_kg"]) for row in store.incidents().to_dicts()}
    assert read == {"G-1": (3, 1.25), "G-2": (3, 1.5), "A-1": (4, 1250), "A-2": (3, 1.5)}
    assert store.quarantine()["ref"].to_list() == ["U-1", "U-2"]
    assert len(pooled) == 2


def test_a_trial_that_two_pooled_sheets_share_counts_once(tmp_path, pooled):
    first = "trial_id,date,checkpoint,success\nT-1,2025-03-14,v1,no\n"
    result = deliver(tmp_path / "workspace", {"a.csv": first, "b.csv": f"{first}T-2,2025-03-14,v1,yes\n"})
    assert [(receipt.taken, receipt.duplicates) for receipt in result.receipts] == [(1, 0), (1, 1)]
    assert len(pooled) == 2


def reports(count: int) -> dict[str, str]:
    return {f"{number}.csv": f"incident_id,description\nR-{number},slip\n" for number in range(count)}


def test_sheets_are_checked_alone_when_their_pool_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(pooling, "parse_batch", lambda *_: 1 / 0)
    result = deliver(tmp_path / "workspace", reports(3))
    assert result.new_incidents == 3
    assert not result.refused


def test_files_that_were_read_ahead_of_an_interruption_are_ingested_next_time(tmp_path, monkeypatch):
    def interrupt(done, total):
        if done == total - 2:
            raise KeyboardInterrupt

    root = tmp_path / "workspace"
    create_workspace(root, empty=True)
    workspace = WorkspaceFolder(root)
    for name, text in reports(5).items():
        Path(workspace.inbox, name).write_text(text)
    monkeypatch.setattr(ingest, "COMMIT_EVERY_S", -1)
    monkeypatch.setattr(folder, "_CLOCK_RESOLUTION_S", -1)  # So that the cache remembers all five files.
    with pytest.raises(KeyboardInterrupt):
        ingest_files(workspace, [str(workspace.inbox)], lambda name: NO_MAPPING, [], False, interrupt)

    assert [receipt.taken for receipt in deliver(root, {}).receipts] == [0, 0, 1, 1, 1]
