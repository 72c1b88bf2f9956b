"""Ingest tells a table's kind and its columns from what people really write, and says what it did."""

import io
import json

import numpy as np
import polars as pl
import pytest
from ruamel.yaml import YAML

from simgate.errors import InputError
from simgate.fleet.layout import choose_sheets
from simgate.fleet.mapping import NO_MAPPING, SourceMapping
from simgate.fleet.store import FleetStore
from simgate.fleet.tables.base import sheet_of_rows
from simgate.fleet.triage.rules import triage
from simgate.fleet.triage.vocabulary import Vocabulary
from simgate.system.hashing import hash_file
from tests.support.workspaces import copy_checkpoints, write_files

CRASHES = (
    "ticket,date,Model,Highest injury level,Lighting,summary\n"
    "C-1,2026-06-01,Tugger 9,No injuries,Normal,Tugger scraped a bollard and hit a rack\n"
    "C-2,2026-06-02,Tugger 9,Minor,Normal,Tugger bumped a trolley\n"
)
TAKEOVERS = "date,robot,description\n" + "2026-06-01,t4,Driver took over at the ramp\n" * 3
GRADED = "trial,angle,policy,code,timestamp\n1,15,a,OK,2026-06-01T09:00\n2,45,a,DROP,2026-06-01T09:03\n"


@pytest.fixture
def ingest(workspace, simgate):
    def call(data, *flags, name="sheet.csv"):
        (workspace.root / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return simgate("ingest", name, *flags)

    return call


def layout_of(text, mapping=NO_MAPPING):
    headers, *rows = [line.split(",") for line in text.splitlines()]
    sheet = sheet_of_rows("", headers, lambda: [(number, row, None) for number, row in enumerate(rows, 2)])
    [(_, layout)] = choose_sheets([sheet], mapping)
    return layout.kind, {name: headers[indices[0]] for name, indices in layout.columns.items()}


def draft_for(text):
    with pytest.raises(InputError) as refusal:
        layout_of(text)
    return YAML(typ="safe").load(str(refusal.value).partition("--source:\n")[2])


def saved_in_each_way(text):
    frame = pl.read_csv(text.encode(), infer_schema=False)
    workbook = io.BytesIO()
    frame.write_excel(workbook)
    return {
        "plain.csv": text.encode(),
        "excel.csv": frame.write_csv(separator=";", line_terminator="\r\n").encode("utf-16"),
        "book.xlsx": workbook.getvalue(),
        "rows.jsonl": frame.write_ndjson().encode(),
    }


@pytest.mark.parametrize(
    ("details", "severity", "category"),
    [
        ("Worst injury: No injuries; Lighting: Normal", "moderate", "content"),
        ("Injury severity: Unknown; Road surface wet or dry: Dry; Lighting A 1", "moderate", "content"),
        ("Was anyone injured?: Nobody", "moderate", "content"),
        ("Injury outcome: Property damage only", "moderate", "content"),
        ("Lighting: Very dark", "moderate", "appearance"),
        ("Injury severity: Minor", "severe", "content"),
        ("Injuries: 2", "severe", "content"),
        ("Deaths", "severe", "content"),
        ("Injury: No, but the driver has a bruise", "severe", "content"),
        ("Priority: critical", "severe", "content"),
    ],
)
def test_a_header_is_evidence_only_with_an_answer_that_affirms_it(details, severity, category):
    report = dict.fromkeys(("evidence", "type", "code", "severity")) | {"description": "It hit a rack"}
    result = triage(report | {"details": details}, Vocabulary())
    assert (result.severity, result.category) == (severity, category)


def test_a_crash_table_is_rated_by_its_answers_and_its_model_is_no_checkpoint(ingest, simgate):
    for name, data in saved_in_each_way(CRASHES).items():
        [file] = ingest(data, name=name)["files"]
        assert file["unread_columns"] == ["Model", "Highest injury level", "Lighting"], name
        assert "'Model' names no checkpoint" in " ".join(file["notes"])
    rated = [(row["severity"], row["must_fix"], row["checkpoint"]) for row in simgate("incidents", "list")["incidents"]]
    assert rated == [("moderate", False, None), ("severe", True, None)]


def test_a_count_of_injured_people_is_read_and_a_model_that_is_a_checkpoint_too(ingest, workspace, simgate):
    copy_checkpoints(workspace.root, "robust")
    ingest("id,model,Hospitalized,summary\nH-1,robust,0.00,It hit a rack\nH-2,retired,2.00,It hit a rack\n")
    incidents = sorted(simgate("incidents", "list")["incidents"], key=lambda row: row["ref"])
    assert [(row["checkpoint"], row["must_fix"]) for row in incidents] == [("robust", False), ("retired", True)]


def test_each_row_of_a_file_is_an_event_and_another_copy_adds_none(ingest):
    added = [ingest(data, name=name)["incidents"]["new"] for name, data in saved_in_each_way(TAKEOVERS).items()]
    assert added == [3, 0, 0, 0]
    grown = TAKEOVERS + TAKEOVERS.splitlines(keepends=True)[1]
    assert ingest(grown)["incidents"] == {"new": 1, "total": 4, "by_type": {"unclassified": 4}}


def test_repeats_that_an_earlier_release_dropped_are_added_and_the_other_rows_keep_their_ids(ingest, workspace):
    distinct = "date,zone,description\n2026-06-01,north,It stopped\n2026-06-01,south,It stopped\n"
    with_repeat = distinct.replace("2026-06-01,south", "2026-06-01,north,It stopped\n2026-06-01,south")
    ingest(distinct)
    zones_by_id = dict(FleetStore(workspace.fleet).incidents().select("id", "details").iter_rows())

    # Make the receipt what an earlier release wrote for the longer file.
    (workspace.root / "sheet.csv").write_text(with_repeat)
    [receipts] = workspace.fleet.glob("*/receipts.json")
    batch = json.loads(receipts.read_text())
    batch["receipts"][0] |= {"sha256": hash_file(workspace.root / "sheet.csv"), "rows": 3, "duplicates": 1}
    del batch["receipts"][0]["unread_columns"]
    receipts.write_text(json.dumps(batch))

    assert ingest(with_repeat)["incidents"]["new"] == 1
    assert (
        zones_by_id.items() < dict(FleetStore(workspace.fleet).incidents().select("id", "details").iter_rows()).items()
    )
    assert ingest(with_repeat)["read"] == 0


@pytest.mark.parametrize("column", ["session", "operator"])
def test_trials_that_differ_only_in_another_column_are_no_duplicates(ingest, column):
    sheet = f"{column},date,trial,policy,result\nNAME,2026-06-01,1,v1,pass\nNAME,2026-06-01,2,v1,fail\n"
    ingest(sheet.replace("NAME", "early"), name="first.csv")
    assert ingest(sheet.replace("NAME", "Early "), name="copy.csv")["rows"]["duplicates"] == 2
    assert ingest(sheet.replace("NAME", "late"), name="second.csv")["quarantined"] == 2


def test_reports_keyed_by_a_count_do_not_replace_those_of_another_file(ingest):
    for day, fault in enumerate(["It hit a rack", "The camera froze"]):
        reports = {"Run 1": {"description": fault}, "Run 2": {"description": f"{fault} again"}}
        answer = ingest(json.dumps(reports), name=f"{day}.json")
    assert answer["incidents"]["total"] == 4


def test_a_row_for_all_tasks_is_not_counted_again_unless_it_sums_nothing(ingest, workspace, simgate):
    sheet = "policy,task,episodes,successes\nv1,lid,10,9\nv1,tap,10,6\nv1,all,20,15\nv2,lid,10,4\nv2,all,10,5\n"
    assert ingest(sheet.replace("episodes", "trials"))["trials"] == {"new": 40, "total": 40, "successes": 24}
    (workspace.root / "results.csv").write_text(sheet)
    assert simgate("results", "import", "results.csv")["episodes"]["total"] == 40


def test_a_kind_of_failure_is_a_failure_and_a_kind_of_success_is_not_guessed(ingest):
    answer = ingest("policy,outcome\nv1,fail_stuck\nv1,Failed (dropped)\nv1,success_partial\nv1,success\n")
    assert (answer["trials"], answer["quarantined"]) == ({"new": 3, "total": 3, "successes": 1}, 1)


def test_reports_with_a_result_that_is_no_outcome_are_incidents(ingest, simgate):
    ingest("Date,Result,Narrative,Narrative\n202606,Returned to base,It lost its link,An operator was injured\n")
    [incident] = simgate("incidents", "list")["incidents"]
    assert (incident["time"][:10], incident["must_fix"]) == ("2026-06-01", True)


def test_rows_under_the_name_of_one_run_all_count(ingest):
    answer = ingest("run,ckpt,verdict\n" + "monday,v1,P\n" * 3 + "monday,v1,F\n" * 2)
    assert answer["trials"] == {"new": 5, "total": 5, "successes": 3}


def test_a_sheet_whose_tasks_were_not_read_before_does_not_count_twice(ingest, workspace):
    copy_checkpoints(workspace.root, "robust")
    sheet = "task_id,policy,result\n" + "pick-place,robust,pass\n" * 2
    ingest(sheet.replace("task_id", "job"))
    answer = ingest(sheet + "pick-place,robust,fail\n")
    assert (answer["trials"]["total"], answer["quarantined"]) == (3, 2)


@pytest.mark.parametrize(
    ("text", "kind", "columns"),
    [
        (
            "DAY,VEHICLE,DESCRIBE THE FACTS BEHIND THE STOP\n2026-06-01,v2,It lost the lane marking",
            "incidents",
            {"time": "DAY", "robot": "VEHICLE", "description": "DESCRIBE THE FACTS BEHIND THE STOP"},
        ),
        (
            "Date of accident,Collision,State,Seat position,Act,Accident detail narrative\n"
            "2026-06-01,yes,Ohio,front,none,It was hit from behind",
            "incidents",
            {"time": "Date of accident", "description": "Accident detail narrative"},
        ),
        (
            "Policy under test,Was the task successful? (Y/N)\nv1,Y",
            "trials",
            {"checkpoint": "Policy under test", "success": "Was the task successful? (Y/N)"},
        ),
        (
            "task_id,ckpt,success_count,total_episodes\n3,v1,8,10",
            "trials",
            {"task": "task_id", "checkpoint": "ckpt", "successes": "success_count", "trials": "total_episodes"},
        ),
        (
            "trial,time,policy,target_x,pos_x,success\n1,2026-06-01T09:00:00,a,1,1,1\n2,2026-06-01T09:00:01,a,1,2,0",
            "trials",
            {"id": "trial", "time": "time", "checkpoint": "policy", "success": "success"},
        ),
        (
            "time,policy,target_x,pos_x,success\n2026-06-01T09:00,a,1,1,1\n2026-06-01T09:02,a,1,2,0",
            "trials",
            {"time": "time", "checkpoint": "policy", "success": "success"},
        ),
    ],
)
def test_a_table_is_understood_without_a_mapping(text, kind, columns):
    assert layout_of(text) == (kind, columns)


def test_a_log_stays_a_log_with_an_outcome_and_however_its_episodes_are_interleaved():
    rng = np.random.default_rng(0)
    for robots in rng.integers(1, 9, 5):
        rows = [f"{tick / 50},{robot},0.1,0.1,0" for tick in range(30) for robot in range(robots)]
        assert layout_of("\n".join(["time,episode,target_q_0,actual_q_0,success", *rows]))[0] == "log"
    assert layout_of("time,estop,reason\n0,0,\n1,0,\n2,1,Someone pressed the button")[0] == "log"


@pytest.mark.parametrize("header", ["grasp_success", "Not successful", "predicted success"])
def test_what_may_not_be_the_whole_outcome_is_only_suggested(header):
    assert draft_for(f"trial,policy,{header}\n1,v1,yes\n2,v1,no")["columns"]["success"] == header


def test_a_table_of_prose_is_offered_a_mapping_for_incidents():
    draft = draft_for("speed,position,Field remarks\n1,2,It lost the lane marking")
    assert (draft["kind"], draft["columns"]["description"]) == ("incidents", "Field remarks")


def test_a_mapping_can_leave_a_usual_header_unread():
    mapping = SourceMapping(columns={"robot": []})
    assert "robot" not in layout_of("robot,description\nr1,It fell", mapping)[1]


def test_an_ambiguous_sheet_gets_a_mapping_that_works_once_its_blanks_are_filled(ingest, workspace):
    refused = ingest(GRADED)
    assert refused.status == 2 and "--as" in refused.err
    draft = workspace.root / refused["drafts"]["sheet.csv"]
    assert "PASS_OR_FAIL" in ingest(GRADED, "--source", draft).err

    draft.write_text(draft.read_text().replace("PASS_OR_FAIL", "fail"))
    assert ingest(GRADED).status == 2 and "PASS_OR_FAIL" not in draft.read_text()
    assert ingest(GRADED, "--source", draft)["trials"] == {"new": 2, "total": 2, "successes": 1}


def test_a_log_names_the_columns_that_it_did_not_read(ingest):
    [file] = ingest("time,target_q_0,actual_q_0,battery_current\n0,1,1,90\n0.1,1,1,90\n")["files"]
    assert file["unread_columns"] == ["battery_current"] and "Columns not read: battery_current." in file["notes"]


def test_a_log_with_no_clock_asks_for_its_rate_and_is_then_read(ingest, simgate):
    log = "target_q_0,actual_q_0,estop\n" + "1,1,0\n" * 10 + "\n" + "1,1,1\n" * 2
    assert "--set rate_hz=NUMBER" in ingest(log).err
    assert ingest(log, "--set", "rate_hz=20")["rows"]["taken"] == 12
    assert [incident["clock_s"] for incident in simgate("incidents", "list")["incidents"]] == [0.5]


def test_a_preview_shows_what_an_ingest_then_stores_and_changes_nothing(workspace, simgate):
    sheet = "trial,policy,result,table\n1,v1,pass,left\n2,v1,perhaps,left\n"
    log = "time,estop\n0,0\n1,1\n"
    write_files(workspace.root, {"in/a.csv": sheet, "in/b.csv": CRASHES, "in/c.csv": GRADED, "in/d.csv": log})

    def all_files():
        return {path: path.read_bytes() for path in workspace.root.rglob("*") if path.is_file()}

    before = all_files()
    answer = simgate("ingest", "in", "--preview")
    assert answer.status == 2 and all_files() == before
    trials, incidents, refused, telemetry = answer["preview"]
    assert (trials["new"], trials["quarantined"], trials["unread_columns"]) == (1, 1, ["table"])
    assert {"header": "result", "read_as": "success", "because": "its header"} in trials["columns"]
    assert [row["severity"] for row in incidents["first_rows"]] == ["moderate", "severe"]
    assert "cannot tell" in refused["refusal"]
    assert [row["mode"] for row in telemetry["first_rows"]] == ["emergency_stop"]

    assert simgate("ingest", "in")["incidents"]["new"] == incidents["new"] + telemetry["new"]
    [stored] = FleetStore(workspace.fleet).trials().to_dicts()
    assert trials["first_rows"][0].items() <= stored.items()
    assert [file["new"] for file in simgate("ingest", "in", "--preview")["preview"]] == [0, 0, 0, 0]
