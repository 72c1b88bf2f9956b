"""A team's own suites quarantine rows and explain why, and are never a route to `ship`."""

import json
from pathlib import Path

import pytest

from simgate.fleet.ingest import ingest_files
from simgate.fleet.mapping import NO_MAPPING
from simgate.fleet.store import FleetStore
from simgate.fleet.summary import summarise_ingest
from simgate.fleet.tables import delimited
from simgate.fleet.triage.view import triaged_incidents
from simgate.gate.checks.ingest import check_ingest
from simgate.policies.checkpoints import read_checkpoints
from simgate.workspace.folder import WorkspaceFolder
from tests.support.pole_team import blocking, rows


def expect(name, **kwargs):
    return {"type": f"expect_{name}", "kwargs": kwargs}


def suite(*expectations):
    return {"expectations": list(expectations)}


def reasons(answer):
    return {row["row"]: row["reason"] for row in answer["quarantine"]}


def nightly_quarantine_status(team):
    """Ingest the inbox as the nightly run does, and return the status of the gate's check `quarantine`."""
    workspace = WorkspaceFolder(team.root)
    checkpoints = read_checkpoints(workspace)
    result = ingest_files(workspace, [workspace.inbox], lambda name: NO_MAPPING, checkpoints, retry=False)
    summary = summarise_ingest(workspace, result, triaged_incidents(workspace, result.store, None), checkpoints)
    return next((check.status for check in check_ingest(summary, checkpoints[0]) if check.name == "quarantine"), None)


@pytest.fixture(autouse=True)
def no_wait_for_new_files(monkeypatch):
    monkeypatch.setattr("simgate.fleet.sources.folder.QUIET_S", 0)


ALL_SUCCEED = expect("column_values_to_be_in_set", column="success", value_set=[True])
HAS_OPERATOR = expect("column_values_to_not_be_null", column="operator")


def test_a_saved_suite_checks_fields_and_the_files_columns_beside_the_contract(untried):
    failed = {"type": "comparison", "column": {"name": "success"}, "operator": "==", "parameter": False}
    saved = {"name": "trials", "id": None, "notes": None, "meta": {"great_expectations_version": "1.25.0"}}
    saved["expectations"] = [
        expect("column_values_to_be_between", column="Air (C)", max_value=30.0) | {"severity": "critical", "meta": {}},
        expect("column_values_to_not_be_null", column="notes", row_condition=failed) | {"description": "Say why"},
        expect("column_values_to_be_between", column="time", min_value="2020-01-01", max_value="2999-01-01T00:00Z"),
        expect("column_values_to_be_in_set", column="robot", value_set=["r0", "r1", "r2", "r3"], mostly=0.5),
        expect("table_row_count_to_equal", value=99) | {"severity": "warning"},
    ]
    untried.write({"expectations/trials.json": json.dumps(saved)})
    table = rows(5, 1, notes="", **{"Air (C)": lambda number: [20, 41, "warm", 20, 20, 20][number]})
    table[3]["success"] = "perhaps"
    answer = untried.ingest("trials.csv", table)
    why = reasons(answer)
    assert sorted(why) == [3, 4, 5, 7] and answer["trials"]["total"] == 2
    assert why[3].startswith("Air (C) is '41', which fails expect_column_values_to_be_between")
    assert why[4].startswith("Air (C) is 'warm', and") and why[4].endswith("needs a number")
    assert why[5].startswith("success: ")
    assert why[7] == 'notes is blank, which fails "Say why" in expectations/trials.json'
    notes = " ".join(answer["files"][0]["notes"])
    assert "`mostly` allows it: 1 row" in notes and "only a warning" in notes


@pytest.mark.parametrize(
    ("expectation", "reason"),
    [
        (expect("table_row_count_to_be_between", min_value=5), "the table as a whole fails"),
        (expect("table_columns_to_match_set", column_set=["trial", "shift"]), "the table as a whole fails"),
        (expect("column_values_to_be_in_set", column="session", value_set=["a"]), "the table has no column session"),
        (expect("column_values_to_be_between", column="time", min_value=3), "could not be run"),
    ],
)
def test_a_failure_that_is_no_single_rows_quarantines_the_table(untried, expectation, reason):
    untried.write({"expectations/trials.yaml": suite(expectation)})
    answer = untried.ingest("trials.csv", rows(3))
    assert (answer.status, answer["quarantined"]) == (2, 3) and reason in reasons(answer)[2]
    assert Path(answer["data_docs"]["trials.csv"]).is_file()


def test_a_log_is_checked_across_its_batches_and_still_yields_its_incidents(untried, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 600)
    untried.write({"expectations/log.yaml": suite(expect("column_values_to_be_unique", column="seq"))})
    log = [{"t": number / 10, "seq": number % 150, "protective_stop": int(number == 20)} for number in range(300)]
    answer = untried.ingest("log.csv", log)
    assert (answer["quarantined"], answer["incidents"]["by_type"]) == (300, {"protective_stop": 1})


@pytest.mark.parametrize(
    ("name", "expectation", "cause"),
    [
        ("trails.yaml", HAS_OPERATOR, "would never run"),
        ("trials.yaml", expect("column_values_to_be_uniq", column="id"), "Did you mean"),
        ("trials.yaml", expect("column_values_to_be_unique", colum="id"), "column: field required"),
        ("trials.yaml", expect("column_values_to_match_regex", column="id", regex="("), "unterminated"),
        ("trials.yaml", expect("column_values_to_match_json_schema", column="id", json_schema={}), "does not run"),
        ("trials.yaml", expect("column_values_to_be_null", column="id", row_condition="id > 1"), "as code"),
        (
            "trials.yaml",
            expect("column_values_to_be_null", column="id", row_condition={"type": "pass_through"}),
            "'or'",
        ),
        ("trials.yaml", expect("table_row_count_to_equal", value={"$PARAMETER": "now()"}), "no suite parameters"),
    ],
)
def test_a_bad_suite_is_named_and_nothing_is_ingested(workspace, simgate, name, expectation, cause):
    (workspace.root / "expectations").mkdir()
    (workspace.root / "expectations" / name).write_text(json.dumps(suite(expectation)))
    (workspace.root / "trials.csv").write_text("checkpoint,success\nv1,no\n")
    answer = simgate("ingest", "trials.csv")
    assert answer.status == 2 and f"expectations/{name}" in answer.err and cause in answer.err
    assert not FleetStore(workspace.fleet).receipts


@pytest.mark.slow
def test_a_suite_that_quarantines_the_failed_trials_cannot_turn_hold_into_ship(team):
    team.write({"expectations/trials.yaml": suite(ALL_SUCCEED), "inbox/trials.csv": rows(60, 40)})
    assert blocking(team.run()) == {"quarantine": "insufficient"}
    (team.root / "expectations" / "trials.yaml").unlink()
    assert team.run().verdict == "hold"
    assert len(FleetStore(team.root / "fleet").trials()) == 100


INJURY = {"id": "R-1", "description": "It struck an operator", "operator": ""}


@pytest.mark.parametrize(
    ("kind", "row", "tampering"),
    [
        ("trials", rows(0, 1, operator="")[0], {"success": 1}),
        ("trials", rows(1, operator="", violation="yes")[0], {"violation": ""}),
        ("trials", rows(1, operator="", notes="It hit a worker")[0], {"notes": "Fine"}),
        ("incidents", INJURY, {"description": "Nothing much"}),
    ],
)
def test_a_row_blocks_ship_until_it_comes_back_with_its_outcome(untried, kind, row, tampering):
    untried.write({f"expectations/{kind}.yaml": suite(HAS_OPERATOR), "inbox/table.csv": [row]})
    assert nightly_quarantine_status(untried) == "insufficient"
    untried.write({"inbox/table.csv": [row | {"operator": "Ana"} | tampering]})
    assert nightly_quarantine_status(untried) == "insufficient"
    untried.write({"inbox/table.csv": [row | {"operator": "Bo", "revision": 2}]})
    assert nightly_quarantine_status(untried) is None


def test_another_checkpoints_successes_block_too_until_they_are_dismissed(untried):
    [checkpoint] = read_checkpoints(WorkspaceFolder(untried.root))
    other = {"manifest.yaml": (untried.root / checkpoint.folder / "manifest.yaml").read_text()}
    other["policy.py"] = "def act(seen):\n    return 0\n"
    untried.write({f"checkpoints/old/{name}": text for name, text in other.items()})
    untried.write({"expectations/trials.yaml": suite(HAS_OPERATOR), "inbox/old.csv": rows(3, checkpoint="old")})
    assert nightly_quarantine_status(untried) == "insufficient"
    untried.simgate("ingest", "inbox/old.csv", "--dismiss", "A rehearsal.")
    untried.write({"expectations/trials.yaml": suite(HAS_OPERATOR, ALL_SUCCEED)})
    assert nightly_quarantine_status(untried) is None


@pytest.mark.parametrize(
    ("kind", "row"), [("trials", {"checkpoint": "balance", "success": 0}), ("incidents", {"type": "drop"})]
)
def test_a_corrected_suite_releases_rows_that_look_like_accepted_ones(untried, kind, row):
    table = [row | {"operator": name} for name in ("", "Ana", "Bo")]
    untried.write({f"expectations/{kind}.yaml": suite(HAS_OPERATOR)})
    assert untried.ingest("table.csv", table, "--as", kind)[kind]["total"] == 2
    untried.write({f"expectations/{kind}.yaml": suite()})
    answer = untried.simgate("ingest", "table.csv", "--as", kind)
    assert (answer[kind]["total"], answer["quarantine"]) == (3, [])


def test_the_data_docs_make_no_request_and_show_markup_as_text(untried, open_page):
    markup = "<b id=injected>$x</b>"
    known = expect("column_values_to_be_in_set", column=markup, value_set=["Ana", markup + "?"])
    untried.write({"expectations/trials.yaml": suite(known, known | {"description": markup + "!"})})
    answer = untried.ingest("trials.csv", rows(1, **{markup: markup + "."}) + rows(1, first=1, success=markup))
    page = open_page(Path(answer["data_docs"]["trials.csv"]).read_text(encoding="utf-8"))
    text = " ".join(page.locator(".ge-section").all_inner_texts())
    assert all(markup + ending in text for ending in "?!.'")
    assert page.locator("#injected, script, a").count() == 0


def test_a_page_that_cannot_be_written_does_not_lose_the_ingest(untried):
    untried.write({".simgate/data-docs": "A file is in the way."})
    answer = untried.ingest("trials.csv", rows(2) + rows(1, first=2, success="perhaps"))
    assert (answer.status, answer["data_docs"]) == (0, {}) and "Data Docs could not be written" in answer.err
    assert len(FleetStore(untried.root / "fleet").trials()) == 2


def test_harm_in_the_workspaces_own_words_cannot_be_edited_out_of_quarantine(untried):
    untried.write({"expectations/trials.yaml": suite(HAS_OPERATOR), "triage.yaml": {"words": {"severe": ["verletzt"]}}})
    for operator, notes, waiting in [
        ("", "Bediener verletzt", 1),
        ("a", "in Ordnung", 1),
        ("b", "Bediener verletzt", 0),
    ]:
        untried.ingest("table.csv", rows(1, operator=operator, notes=notes))
        assert len(FleetStore(untried.root / "fleet").quarantine()) == waiting
