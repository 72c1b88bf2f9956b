"""Ingest records each trial and incident once, and quarantines the rows that it cannot trust."""

import gzip
import io
import json

import polars as pl
import pytest

from simgate.errors import InputError
from simgate.fleet.store import FleetStore
from tests.support.workspaces import copy_checkpoints

TRIALS = pl.DataFrame(
    {
        "trial_id": [1, 2, 3, 4],
        "time": ["2025-03-14T09:00:00Z", "2025-03-14T09:05:00Z", "2025-03-15T10:00:00Z", "2025-03-15T10:05:00Z"],
        "checkpoint": ["robust"] * 4,
        "stratum": ["nominal", "nominal", "Heavy part", "heavy_part"],
        "success": [True, True, False, True],
    }
)
INCIDENTS = (
    "incident_id,date,type,severity,description\nA-1,2025-03-14,Dropped part,high,Fell "
    "in the aisle\nA-2,2025-03-15,collision,low,\n"
)


def saved(frame, suffix):
    data = io.BytesIO()
    {
        "csv": frame.write_csv,
        "xlsx": frame.write_excel,
        "jsonl": frame.write_ndjson,
        "json": frame.write_json,
        "parquet": frame.write_parquet,
    }[suffix](data)
    return data.getvalue()


@pytest.fixture
def ingest(workspace, simgate):
    copy_checkpoints(workspace.root, "robust")

    def call(data, *flags, name="sheet.csv"):
        path = workspace.root / name
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        answer = simgate("ingest", name, *flags)
        for file in answer.json.get("files", []):
            assert file["rows"] == file["taken"] + file["duplicates"] + file["skipped"] + file["quarantined"]
        return answer

    return call


def test_every_format_holds_the_same_trials_and_adds_them_once(ingest, workspace):
    assert ingest(saved(TRIALS, "csv"))["trials"] == {"new": 4, "total": 4, "successes": 3}
    for suffix in ("csv", "xlsx", "jsonl", "json", "parquet"):
        answer = ingest(saved(TRIALS.reverse(), suffix), name=f"again.{suffix}")
        assert (answer.status, answer["trials"]["new"], answer["files"][0]["duplicates"]) == (0, 0, 4), suffix
    assert ingest(gzip.compress(saved(TRIALS, "jsonl")), name="t.jsonl.gz")["files"][0]["duplicates"] == 4
    assert sorted(FleetStore(workspace.fleet).trials()["stratum"]) == ["heavy-part"] * 2 + ["nominal"] * 2


def test_taking_a_file_in_twice_writes_nothing(ingest, workspace):
    assert ingest(INCIDENTS)["incidents"] == {"new": 2, "total": 2, "by_type": {"collision": 1, "grip_loss": 1}}
    before = sorted(workspace.fleet.rglob("*"))
    assert ingest(INCIDENTS, name="copy.csv")["incidents"]["new"] == 0
    assert sorted(workspace.fleet.rglob("*")) == before


def test_a_severe_incident_must_be_fixed(ingest, simgate):
    ingest(INCIDENTS)
    listed = simgate("incidents", "list")["incidents"]
    assert [(row["ref"], row["must_fix"]) for row in listed] == [("A-1", True), ("A-2", False)]


def test_a_sheet_that_grows_adds_its_new_rows_even_where_they_look_alike(ingest):
    assert ingest("checkpoint,success\n" + "robust,yes\n" * 3)["trials"]["total"] == 3
    assert ingest("checkpoint,success\n" + "robust,yes\n" * 4 + "robust,no\n")["trials"] == {
        "new": 2,
        "total": 5,
        "successes": 4,
    }


def test_a_failure_cannot_be_edited_into_a_success(ingest):
    ingest(saved(TRIALS, "csv"))
    answer = ingest(saved(TRIALS.with_columns(success=True), "csv"))
    assert (answer["trials"], answer["quarantined"]) == ({"new": 0, "total": 4, "successes": 3}, 1)


def test_bad_rows_go_to_the_quarantine_with_their_reasons_until_they_are_mended(ingest, workspace):
    good = "id,date,checkpoint,success\n1,2025-03-14,robust,yes\n"
    answer = ingest(
        good + "2,2025-03-14,robust,maybe\n3,soon,robust,no\n"
        "4,2025-03-14,,no\n5,2025-03-14,robust,\n6,2099-01-01,robust,no\n"
    )
    reasons = {row["row"]: row["reason"] for row in answer["quarantine"]}
    assert (answer.status, answer["trials"]["total"], answer["quarantined"]) == (0, 1, 5)
    for row, words in {
        3: "'maybe'",
        4: "'soon' is not a date",
        5: "no checkpoint",
        6: "no outcome",
        7: "future",
    }.items():
        assert words in reasons[row]
    store = FleetStore(workspace.fleet)
    assert json.loads(store.quarantine()["cells"][0])["success"] == "maybe"
    assert sum(result.unexpected for result in store.receipts[0].expectations) >= 5
    assert ingest(good + "".join(f"{n},2025-03-14,robust,no\n" for n in range(2, 7)))["trials"]["total"] == 6
    assert FleetStore(workspace.fleet).quarantine().is_empty()


def test_a_mapping_names_columns_words_units_and_constants(ingest, workspace):
    (workspace.root / "map.yaml").write_text(
        "kind: incidents\ncolumns: {time: Quand, type: Code, payload_kg: Masse}\nwords: {type: {E4: grip_loss}}\n"
        "units: {payload_kg: g}\nconstants: {robot: cell-2}\ntimezone: Europe/Paris\ndate_order: day-first\n"
    )
    ingest("Quand;Code;Masse\n03/04/2025 10:00;E4;812,5\n", "--source", "map.yaml")
    row = FleetStore(workspace.fleet).incidents().row(0, named=True)
    assert (str(row["time"]), row["type"], row["payload_kg"], row["robot"]) == (
        "2025-04-03 08:00:00+00:00",
        "grip_loss",
        0.8125,
        "cell-2",
    )


def test_each_rising_edge_of_a_flag_is_one_incident_for_each_robot(ingest):
    flags = {"a": ["0", "1", "1", "", "1", "0", "1"], "b": ["1", "1", "0", "0", "0", "0", "0"]}
    rows = "".join(f"2025-03-14 09:00:0{t},{robot},{flags[robot][t]}\n" for t in range(7) for robot in flags)
    assert ingest("time,robot,protective_stop\n" + rows)["incidents"]["by_type"] == {"protective_stop": 3}


def test_a_trial_stays_with_the_content_that_its_name_stood_for(ingest, workspace):
    assert ingest(saved(TRIALS, "csv"))["unmatched"] == []
    (workspace.checkpoints / "robust" / "policy.onnx").write_bytes(b"retrained")
    [unmatched] = ingest(saved(TRIALS, "jsonl"), name="again.jsonl")["unmatched"]
    assert (unmatched["trials"], "other content" in unmatched["reason"]) == (4, True)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"", "it is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "neither text"),
        (saved(TRIALS, "xlsx")[:900], "cut short"),
        (saved(TRIALS, "parquet")[:200], "cut short"),
        (b"colour,size\nred,3\n", "Its columns are: colour, size"),
        (b"trial,success\n1,yes\n", "--set checkpoint=NAME"),
        (b'checkpoint,success,notes\nrobust,yes,"open\nrobust,no,\n', "never closed"),
    ],
    ids=["empty", "picture", "xlsx", "parquet", "unknown", "no-checkpoint", "quote"],
)
def test_one_bad_file_is_named_and_does_not_stop_the_rest(workspace, simgate, data, complaint):
    (workspace.root / "inbox" / "a.csv").write_bytes(data)
    (workspace.root / "inbox" / "b.csv").write_text(INCIDENTS)
    answer = simgate("ingest", "inbox")
    assert (answer.status, answer["incidents"]["total"]) == (2, 2)
    assert [refusal["source"] for refusal in answer["refused"]] == ["inbox/a.csv"]
    assert complaint in answer["refused"][0]["reason"]


def test_a_record_from_a_later_release_is_refused_and_not_misread(ingest, workspace):
    ingest(INCIDENTS)
    [receipts] = workspace.fleet.glob("*/receipts.json")
    receipts.write_text(receipts.read_text().replace('"format": 2', '"format": 99'))
    with pytest.raises(InputError, match="Upgrade simgate"):
        FleetStore(workspace.fleet)


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: f"```csv\n{text}```\n",
        lambda text: text.replace("robust", "\uff52obust\u00a0"),
        lambda text: text.replace("\n", "\n-,-,-,-,-\n", 1),
        lambda text: text.replace("\n", "\n#,utc,text,text,bool\n", 1),
        lambda text: text + "\0\0",
    ],
    ids=["fenced", "look-alikes", "ruled", "units", "padded"],
)
def test_a_retyped_sheet_holds_the_same_trials(ingest, retype):
    ingest(clean := saved(TRIALS, "csv"))
    answer = ingest(retype(clean.decode()), name="retyped.csv")
    assert (answer["files"][0]["duplicates"], answer["quarantined"], answer["trials"]["new"]) == (4, 0, 0)


@pytest.mark.parametrize(
    ("edit", "name"),
    [
        (lambda sheet: sheet.with_columns(pl.col("time").str.replace("03-1", "03-0")), "sheet.csv"),
        (lambda sheet: sheet.with_columns(robot=pl.lit("r1")), "again.csv"),
    ],
    ids=["date", "robot"],
)
def test_a_sheet_with_an_edited_label_does_not_count_twice_and_can_be_dismissed(ingest, workspace, edit, name):
    ingest(saved(TRIALS, "csv"))
    answer = ingest(saved(edit(TRIALS), "csv"), name=name)
    assert (answer["trials"]["total"], answer["quarantined"]) == (4, 4)
    assert ingest(saved(edit(TRIALS), "csv"), "--dismiss", "Only the labels changed", name=name).status == 0
    store = FleetStore(workspace.fleet)
    assert (len(store.trials()), len(store.quarantine()), store.dismissals[0].rows) == (4, 0, 4)


def test_a_trial_from_before_a_name_changed_content_waits_for_its_hash(ingest, workspace, simgate):
    ingest(INCIDENTS)
    (workspace.checkpoints / "robust" / "policy.onnx").write_bytes(b"retrained")
    assert "checkpoint_sha256" in ingest(saved(TRIALS, "csv"))["unmatched"][0]["reason"]
    [checkpoint] = simgate("checkpoints")["checkpoints"]
    ingest(saved(TRIALS, "csv"), "--set", f"checkpoint_sha256={checkpoint['sha256']}")
    assert (
        FleetStore(workspace.fleet).trials()["checkpoint_sha256"].drop_nulls().to_list() == [checkpoint["sha256"]] * 4
    )


def test_a_quarantined_report_is_marked_where_it_may_be_severe(ingest, workspace):
    ingest("id,date,type,severity\n1,03/04/2025,drop,severe\n2,03/04/2025,drop,minor\n3,2025-01-01,drop,awful\n")
    assert FleetStore(workspace.fleet).quarantine()["may_be_severe"].fill_null(False).to_list() == [True, False, True]


def test_subtotals_are_not_counted_again(ingest):
    rows = ["a,nominal,9,10", "a,heavy,8,10", "a Total,,17,20", "b,nominal,5,10", "Subtotal b,,5,10", "All,,22,30"]
    answer = ingest("checkpoint,stratum,successes,trials\n" + "\n".join(rows))
    assert (answer["trials"]["total"], answer["rows"]["skipped"]) == (30, 3)


def test_the_key_encoding_reaches_ingest(ingest, workspace):
    sheet = "date,type,severity,description\n2025-03-14,drop,low,upuścił część\n"
    answer = ingest(sheet.encode("cp1250"), "--set", "encoding=cp1250")
    assert "Read as" not in str(answer["files"])
    assert FleetStore(workspace.fleet).incidents()["description"].to_list() == ["upuścił część"]


def test_a_guessed_code_page_is_named(ingest, workspace):
    sheet = "date,type,severity,description\n2025-03-14,drop,low,Робот уронил деталь при переносе\n"
    assert "Read as Windows-1251" in str(ingest(sheet.encode("cp1251"))["files"])
    assert FleetStore(workspace.fleet).incidents()["description"].to_list() == ["Робот уронил деталь при переносе"]
