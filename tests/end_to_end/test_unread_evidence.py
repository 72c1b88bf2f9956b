"""Evidence that may count against the candidate blocks a `ship` until it is read, attributed or dismissed by name."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
import xlsxwriter

from simgate.fleet.store import FleetStore
from tests.support.commands import git
from tests.support.pole_team import BALANCE, LATE, TODAY, as_csv, blocking, reason, rows

FAILURES = rows(0, 40, first=100)


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, table in sheets.items():
            sheet = book.add_worksheet(name)
            for number, line in enumerate(table):
                sheet.write_row(number, 0, line)


def cells(table):
    return [line.split(",") for line in as_csv(table).splitlines()]


def unread(answer):
    return [(item["source"], item["sheet"]) for item in answer["unread"]]


@pytest.mark.slow
def test_a_file_that_the_inbox_leaves_alone_blocks_though_it_is_deleted(team):
    team.write({"inbox/night.txt": FAILURES, "inbox/README.md": "Sheets go here.", "inbox/run.mp4": "video"})
    left = team.run()
    assert blocking(left) == {"unread": "insufficient"} and "`simgate ingest inbox/night.txt`" in reason(left, "unread")
    (team.root / "inbox" / "night.txt").unlink()
    assert blocking(team.run()) == {"unread": "insufficient"}
    dismissed = team.simgate("ingest", "inbox/night.txt", "--dismiss", "Another robot's.")
    assert (dismissed.status, dismissed["dismissed"]) == (0, ["the file inbox/night.txt"])
    shipped = team.run()
    assert shipped.verdict == "ship" and "Another robot's" in reason(shipped, "dismissed")


@pytest.mark.parametrize("name", ["night.txt", "night", "night.export", ".night.csv", "old/night.csv.bak"])
def test_such_a_file_is_settled_by_reading_it(untried, name):
    untried.write({f"inbox/{name}": FAILURES})
    assert unread(untried.simgate("ingest", "inbox")) == [(f"inbox/{name}", None)]
    assert untried.simgate("ingest", f"inbox/{name}")["trials"]["total"] == 40
    assert unread(untried.simgate("ingest", "inbox")) == []


def test_a_dismissal_does_not_cover_what_the_file_holds_later(untried):
    untried.write({"inbox/notes.txt": "Nothing yet."})
    assert unread(untried.simgate("ingest", "inbox", "--dismiss", "Only notes.")) == []
    untried.write({"inbox/notes.txt": FAILURES})
    assert unread(untried.simgate("ingest", "inbox")) == [("inbox/notes.txt", None)]


def test_a_second_worksheet_with_another_header_is_unread_until_it_is_read(untried):
    night = [["Essai", "Politique", "Verdict"], *([number, "balance", "fail"] for number in range(40))]
    workbook(untried.root / "week.xlsx", Day=cells(rows(60)), Night=night, About=[["Week 12"], ["Run by the lab"]])
    assert unread(untried.simgate("ingest", "week.xlsx")) == [("week.xlsx", "Night")]
    columns = {"id": "Essai", "checkpoint": "Politique", "success": "Verdict"}
    untried.write({"night.yaml": {"sheet": "Night", "columns": columns}})
    read = untried.simgate("ingest", "week.xlsx", "--source", "night.yaml")
    assert (unread(read), read["trials"]["total"]) == ([], 100)


def test_a_dismissed_worksheet_stays_dismissed_while_the_rest_of_its_workbook_grows(untried):
    legend = [["Code", "Meaning"], ["E1", "The pole fell"]]
    workbook(untried.root / "week.xlsx", Day=cells(rows(20)), Legend=legend)
    assert untried.simgate("ingest", "week.xlsx", "--dismiss", "A legend.")["dismissed"] == [
        "the sheet Legend of week.xlsx"
    ]
    workbook(untried.root / "week.xlsx", Day=cells(rows(30)), Legend=legend)
    assert unread(untried.simgate("ingest", "week.xlsx")) == []


@pytest.mark.slow
def test_a_sheet_that_the_command_refused_blocks_until_it_is_read(team):
    assert team.ingest("night.csv", rows(0, 40, first=100, checkpoint=None)).status == 2
    refused = team.run()
    assert blocking(refused) == {"unread": "insufficient"} and "--set checkpoint=NAME" in reason(refused, "unread")
    assert team.simgate("ingest", "night.csv", "--set", "checkpoint=balance").status == 0
    assert blocking(team.run()).keys() == {"trials"}


def test_a_path_that_does_not_exist_or_a_wrong_flag_on_a_known_file_leaves_nothing_unread(untried):
    untried.ingest("trials.csv", rows(5))
    assert unread(untried.simgate("ingest", "trails.csv")) == []
    assert unread(untried.simgate("ingest", "trials.csv", "--as", "log")) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("labels", "said"),
    [
        ({"checkpoint": "balanse"}, "the nearest is balance"),
        ({"task": "pool"}, "the checkpoint's task is pole, and not pool"),
        ({"checkpoint_sha256": "2d0f0015"}, "other content"),
    ],
    ids=str,
)
def test_failures_under_a_wrong_label_block_until_they_are_put_right(team, labels, said):
    team.write({"inbox/night.csv": rows(0, 40, first=100, **labels)})
    loose = team.run()
    assert blocking(loose) == {"unattributed": "insufficient"} and said in reason(loose, "unattributed")
    team.write({"inbox/night.csv": FAILURES})
    assert blocking(team.run()).keys() == {"trials"}


@pytest.mark.slow
def test_trials_of_a_checkpoint_that_the_workspace_never_had_block_only_if_some_failed(team):
    team.write({"inbox/a.csv": rows(10, checkpoint="ancient")})
    assert team.run().verdict == "ship"
    team.write({"inbox/b.csv": rows(5, 5, checkpoint="older")})
    assert blocking(team.run()) == {"unattributed": "insufficient"}
    team.simgate("ingest", "inbox/b.csv", "--dismiss", "Last year's policy.")
    assert team.run().verdict == "ship"


@pytest.mark.slow
def test_a_successful_trial_that_hurt_someone_blocks_until_it_is_signed_for(untried):
    table = rows(60, violation=0, notes="")
    table[7] |= {"violation": 1, "notes": "It hit the operator and she was injured"}
    untried.write({"inbox/trials.csv": table})
    harmed = untried.run()
    assert blocking(harmed) == {"harm": "insufficient"} and "row 9: violation: 1" in reason(harmed, "harm")
    untried.write({"inbox/trials.csv": rows(60, revision=2)})
    assert blocking(untried.run()) == {"harm": "insufficient"}
    untried.waive_all(harmed)
    assert untried.run().verdict == "ship"


@pytest.mark.parametrize(
    ("columns", "is_harm"),
    [
        ({"violation": "yes"}, True),
        ({"violation": 0, "E-stop": "pressed"}, True),
        ({"collisions": 2}, True),
        ({"notes": "operator injured"}, True),
        ({"What we saw": "The operator was injured"}, True),
        ({"violation": "no", "Injury": "none", "collisions": "0.0"}, False),
        ({"notes": "Nobody was injured"}, False),
        ({"notes": "A little slow", "collision_free": 1}, False),
    ],
    ids=str,
)
def test_harm_is_seen_in_any_column_and_in_a_later_export_of_the_same_trials(untried, columns, is_harm):
    untried.ingest("trials.csv", rows(2))
    again = untried.ingest("trials.csv", rows(2, **columns))
    assert again["trials"]["total"] == 2 and ("Harm: trials.csv, row 2" in again.err) == is_harm


@pytest.mark.slow
def test_a_scenario_that_is_not_yaml_blocks_until_it_is_read(team):
    team.write({"scenarios/late.json": '{"id": "late", "task": "pole"}', "scenarios/ideas.md": "Try a slope."})
    assert [item["id"] for item in team.simgate("rollout", "--episodes", 1)["skipped"]] == ["scenarios/late.json"]
    stray = team.run()
    assert blocking(stray) == {"library": "insufficient"} and "Save it as .yaml" in reason(stray, "library")
    (team.root / "scenarios" / "late.json").unlink()
    assert blocking(team.run()) == {"library": "insufficient"}
    team.write({"scenarios/late.yaml": LATE})
    assert blocking(team.run()) == {"violations": "hold"}


def quarantined(team):
    return FleetStore(team.root / "fleet").quarantine()["row"].to_list()


@pytest.mark.parametrize("labels", [{}, {"trial": None}, {"trial": None, "date": None, "robot": None}], ids=str)
def test_a_blank_outcome_stays_in_quarantine_until_it_is_filled_in(untried, labels):
    table = rows(12, **labels)
    untried.ingest("trials.csv", [*table[:3], table[3] | {"success": ""}, table[4] | {"success": "?!"}, *table[5:10]])
    assert quarantined(untried) == [5, 6]
    untried.ingest("trials.csv", [*table[:3], *table[5:10]])
    assert quarantined(untried) == [5, 6]
    untried.ingest("trials.csv", [*table[:3], table[3] | {"success": 0}, *table[5:10]])
    assert len(quarantined(untried)) == 1
    untried.simgate("ingest", "trials.csv", "--dismiss", "It was never run.")
    assert quarantined(untried) == []


def test_new_trials_do_not_stand_in_for_the_deleted_ones(untried):
    table = rows(12)
    untried.ingest("trials.csv", [*table[:9], table[9] | {"success": ""}, table[10]])
    untried.ingest("trials.csv", [*table[:9], *table[10:]])
    assert quarantined(untried) == [11]
    untried.ingest("found.csv", [table[9]])
    assert quarantined(untried) == []


def test_a_failure_with_a_bad_date_is_not_mended_by_a_success(untried):
    table = rows(3, 1)
    untried.ingest("trials.csv", [*table[:3], table[3] | {"date": "soon"}])
    untried.ingest("trials.csv", rows(4))
    assert quarantined(untried) == [5]


def test_a_severe_report_in_quarantine_cannot_be_deleted(untried):
    reports = [{"incident_id": f"F-{n}", "date": TODAY, "type": "collision", "severity": "severe"} for n in range(2)]
    untried.ingest("reports.csv", [reports[0], reports[1] | {"date": "soon"}])
    untried.ingest("reports.csv", reports[:1])
    assert quarantined(untried) == [3]
    untried.ingest("reports.csv", reports)
    assert quarantined(untried) == []


@pytest.mark.slow
def test_rows_in_quarantine_under_a_misspelt_checkpoint_block(team):
    team.write({"inbox/night.csv": [*rows(1, first=100), *rows(5, first=101, checkpoint="balanse", success="")]})
    assert blocking(team.run()) == {"quarantine": "insufficient"}


def at(number, hours=0):
    start = datetime.combine(TODAY - timedelta(days=2), datetime.min.time()) + timedelta(hours=8 + hours)
    return (start + timedelta(seconds=97 * number + 1)).isoformat()


def on_day(number):
    return TODAY - timedelta(days=1 + number % 12)


ONE_DAY = {"date": TODAY - timedelta(days=2), "robot": "r1"}
EXPORTS = {
    "a robot renamed": ({}, {"robot": lambda number: f"cell-{number % 5}"}),
    "the only robot renamed": (ONE_DAY, ONE_DAY | {"robot": "cell"}),
    "a robot renamed, with no ids": ({"trial": None}, {"trial": None, "robot": lambda number: f"c{number % 5}"}),
    "a time added": ({}, {"date": lambda number: f"{on_day(number)} 10:{number:02}"}),
    "a time added, with no ids": (ONE_DAY | {"trial": None}, {"trial": None, "robot": "r1", "date": at}),
    "the seconds dropped": ({"date": at}, {"date": lambda number: at(number)[:16]}),
    "another time zone": ({"date": at}, {"date": lambda number: at(number, hours=2)}),
    "the ids dropped": ({}, {"trial": None}),
    "the ids added": ({"trial": None}, {}),
    "the ids and dates dropped": ({}, {"trial": None, "date": None}),
    "new ids": ({"date": at}, {"date": at, "trial": lambda number: f"run-{900 + number}"}),
    "new ids and robots": ({"date": at}, {"date": at, "trial": lambda number: f"run-{number}", "robot": "cell"}),
    "the checkpoint by its file": ({}, {"checkpoint": "balance.py"}),
    "a task added": ({}, {"task": "pole"}),
    "the stratum dropped": ({"date": at, "stratum": "dim"}, {"date": at}),
    "the session renamed": ({"session": "am"}, {"session": "morning"}),
}


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("together", [False, True])
def test_trials_that_are_exported_again_with_other_labels_are_quarantined(untried, export, together):
    before, after = (rows(29, 1, **labels) for labels in EXPORTS[export])
    untried.write({"inbox/a.csv": before})
    if not together:
        untried.simgate("ingest", "inbox")
    untried.write({"inbox/b.csv": after[::-1]})
    again = untried.simgate("ingest", "inbox")
    assert (again["trials"]["total"], again["quarantined"]) == (30, 30)
    assert "give it its own id" in again["quarantine"][0]["reason"]


BARE = {"trial": None, "date": None}
DISTINCT = {
    "the next ids": (rows(30, **ONE_DAY), rows(30, first=30, **ONE_DAY)),
    "the same ids on the next day": (rows(30, **ONE_DAY), rows(30, date=TODAY - timedelta(days=1), robot="r1")),
    "the same ids on a robot with other results": (rows(30, **ONE_DAY), rows(29, 1, **ONE_DAY | {"robot": "r2"})),
    "another stratum": (rows(30, stratum="dim"), rows(30, stratum="wet")),
    "another checkpoint": (rows(30, date=at), rows(30, date=at, checkpoint="other")),
    "later times, with no ids": (rows(30, date=at, trial=None), rows(30, first=30, date=at, trial=None)),
    "two robots, with no ids or times": (rows(30, robot="r1", **BARE), rows(30, robot="r2", **BARE)),
    "two robots on a day, with no ids": (
        rows(30, trial=None, **ONE_DAY),
        rows(30, trial=None, **ONE_DAY | {"robot": "r2"}),
    ),
    "the time of the session": (rows(30, date=at(0), robot="r1"), rows(30, first=30, date=at(0), robot="r1")),
}


@pytest.mark.parametrize("sheets", DISTINCT)
def test_ordinary_sheets_add_up(untried, sheets):
    first, second = DISTINCT[sheets]
    untried.ingest("a.csv", first)
    both = untried.ingest("b.csv", second)
    assert (both["trials"]["total"], both["quarantined"]) == (60, 0)


def test_lookalikes_count_once_they_have_ids_of_their_own(untried):
    untried.ingest("a.csv", rows(29, 1, **ONE_DAY))
    untried.ingest("b.csv", rows(29, 1, **ONE_DAY | {"robot": "r2"}))
    own = untried.ingest("b.csv", rows(29, 1, first=30, **ONE_DAY | {"robot": "r2"}))
    assert own["trials"]["total"] == 60 and quarantined(untried) == []


@pytest.mark.parametrize("when", ["earlier today", "today", "yesterday", "undated"])
def test_a_policy_that_is_edited_after_it_was_added_does_not_inherit_older_trials(untried, when):
    untried.write({"mine.py": BALANCE.replace("8", "7")})
    added = untried.simgate("checkpoints", "add", "mine.py", "--task", "pole", "--entry", "act")
    now = datetime.now(UTC)
    untried.write({"checkpoints/mine/mine.py": BALANCE.replace("8", "9")})
    date = {"earlier today": now.isoformat(), "today": now.date(), "yesterday": TODAY - timedelta(1), "undated": None}
    [loose] = untried.ingest("mine.csv", rows(3, checkpoint="mine", date=date[when]))["unmatched"]
    assert loose["trials"] == 3 and "--set checkpoint_sha256=HASH" in loose["reason"]
    now_sha256 = loose["reason"].split()[-1]
    assert now_sha256 != added["sha256"]
    told = untried.simgate("ingest", "mine.csv", "--set", f"checkpoint_sha256={now_sha256}")
    assert (told["unmatched"], told["quarantined"]) == ([], 0)
    later = untried.ingest("later.csv", rows(3, first=9, checkpoint="mine", date=datetime.now(UTC).isoformat()))
    assert later["unmatched"] == []


def test_a_killed_ingest_leaves_nothing_to_commit_and_the_next_one_clears_up(untried):
    killed = """
import os, pathlib
from simgate.workspace.storage import atomic_folder
with atomic_folder(pathlib.Path("fleet/000009-0000-00000000")) as folder:
    (folder / "receipts.json").write_text("{}")
    os.kill(os.getpid(), 9)
"""
    subprocess.run([sys.executable, "-c", killed], check=False)
    assert list(untried.root.glob("fleet/.partial-*"))
    assert ".partial" not in git(untried.root, "status", "--porcelain", "--untracked-files=all")
    untried.ingest("trials.csv", rows(1))
    assert not list(untried.root.glob("fleet/.partial-*"))
