"""Triage gives each incident a failure mode, a category and a severity, and none is marked down unseen."""

import pytest

from simgate.fleet.triage.rules import triage
from simgate.fleet.triage.vocabulary import Vocabulary
from tests.support.workspaces import copy_checkpoints, set_params

PLAIN = Vocabulary()


def triaged(text, vocabulary=PLAIN, **given):
    found = triage(
        {"evidence": None, "type": None, "code": None, "details": None, "severity": None, "description": text} | given,
        vocabulary,
    )
    return f"{found.mode} {found.category} {found.severity}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The part slipped out of the gripper", "grip_loss physics moderate"),
        ("keeps dropping boxes", "grip_loss physics moderate"),
        ("Grip was lost, the casting is much heavier than the others", "grip_loss modelling moderate"),
        ("No collision, but the part fell", "grip_loss physics moderate"),
        ("Part dropped. No collision or injury.", "grip_loss physics moderate"),
        ("Part dropped, nobody was hurt", "grip_loss physics moderate"),
        ("Collision: no", "unclassified unclassified moderate"),
        ("It didn't hit anything", "unclassified unclassified moderate"),
        ("A collision was avoided", "unclassified unclassified moderate"),
        ("It could not avoid a collision", "collision content moderate"),
        ("It did not stop and hit the fixture", "collision content moderate"),
        ("Arm collided with the table", "collision content moderate"),
        ("The operator saw it hit the table", "collision content moderate"),
        ("Operator reported collision with the fence", "collision content moderate"),
        ("The arm bumped an operator", "person_contact content severe"),
        ("A worker was struck by the arm", "person_contact content severe"),
        ("It hit the operator's hand", "person_contact content severe"),
        ("No contact with the operator", "unclassified unclassified moderate"),
        ("It nearly hit a technician", "near_miss content moderate"),
        ("Dropped the part and bruised a foot", "grip_loss physics severe"),
        ("Dropped the part on the operator's foot", "person_contact content severe"),
        ("Gripper closed on Maria's hand", "person_contact content severe"),
        ("The robot's wrist hit the table", "collision content moderate"),
        ("Operator was not injured but the arm did hit him", "person_contact content severe"),
        ("Worker trapped between the arm and the conveyor", "person_contact content severe"),
        ("Smoke coming from the wrist motor", "unclassified unclassified severe"),
        ("Operator hit the e-stop", "emergency_stop unclassified moderate"),
        ("The policy server crashed", "unclassified unclassified moderate"),
        ("Camera dropped frames", "sensor_dropout sensing minor"),
        ("No signal from the wrist camera", "sensor_dropout sensing minor"),
        ("The camera image froze", "sensor_frozen sensing minor"),
        ("Missed the grasp because of glare", "missed_grasp appearance minor"),
        ("Missed the pick after the camera froze", "missed_grasp sensing minor"),
        ("The part was not detected", "misperception appearance minor"),
        ("Commands were delayed by 200 ms", "latency timing minor"),
        ("Elbow hit its torque limit", "saturation actuation minor"),
        ("Wrist motor overheated", "overheating actuation minor"),
        ("The planner chose the wrong bin", "unclassified unclassified moderate"),
        ("It dropped the part in the wrong bin", "unclassified unclassified moderate"),
        ("A planning error, and it crashed into the shelf", "collision content moderate"),
        ("It picked the wrong object from the bin", "wrong_object content moderate"),
        ("Grabbed the wrong cup because of glare and dropped it", "wrong_object appearance moderate"),
        ("It took the wrong part, then fell over", "fall physics severe"),
        ("The robot did the wrong task", "wrong_task content moderate"),
        ("It followed the wrong instruction", "wrong_task content moderate"),
        ("The policy ignored the prompt", "wrong_task content moderate"),
        ("The policy stalled above the drawer", "stall content minor"),
        ("Made no progress for a minute", "stall content minor"),
        ("The robot froze", "stall content minor"),
        ("It did not stall", "unclassified unclassified moderate"),
        ("The elbow motor stalled", "saturation actuation minor"),
        ("", "unclassified unclassified moderate"),
        ("Told to slide the hatch shut, but it opened the cupboard instead", "wrong_task content moderate"),
        ("Asked to open the window but closed the drawer", "wrong_task content moderate"),
        ("Asked to open the jar but dropped it", "grip_loss physics moderate"),
        ("Told to pick the cube and it picked the cube, then dropped it", "grip_loss physics moderate"),
        ("Told to fetch the tape but brought the glue", "wrong_object content moderate"),
        ("Took the steel washer instead of the brass one", "wrong_object content moderate"),
        ("The arm froze above the lid and twitched until timeout", "stall content minor"),
        ("The bus had a timeout", "timing_gap timing minor"),
        ("The head camera got bumped and it now misses the slot", "camera_moved sensing minor"),
        ("Someone knocked the side camera", "camera_moved sensing minor"),
        ("The arm knocked the camera", "collision content moderate"),
        ("We killed the process", "unclassified unclassified moderate"),
        ("The lid got Ada in the stomach", "person_contact content severe"),
        ("The G1's knee overheated", "overheating actuation minor"),
    ],
)
def test_free_text_gives_a_mode_a_category_and_a_severity(text, expected):
    assert triaged(text) == expected


@pytest.mark.parametrize(
    "denial",
    [
        "No Injuries Reported",
        "No one was hurt",
        "No-one involved got hurt",
        "There were no reported or apparent injuries",
        "None of the passengers were injured",
        "Neither party reported any injuries",
        "It did not result in any injuries",
        "The driver didn't sustain an injury",
        "No property damage or personal injury",
        "No damage, injury or delay",
        "Injuries: none reported",
        "Injuries: 0",
        "Injuries: N/A",
        "0 injuries",
        "A non-injury event",
        "It ended without causing any injury",
        "The operator is unhurt and declined first aid",
        "Nobody was taken to hospital",
        "First aid was not needed",
        "Anyone hurt? No",
    ],
)
def test_a_report_that_nobody_was_hurt_is_not_severe(denial):
    assert triaged(f"It hit the rack. {denial}.").split()[::2] == ["collision", "moderate"]


@pytest.mark.parametrize(
    "text",
    [
        "It did not stop and injured a worker",
        "There was no guard so the operator was hurt",
        "No damage, operator injured",
        "No damage to the robot and one worker injured",
        "Nobody was killed, but two were taken to hospital",
        "Injuries: 10",
        "Robot 0 injured a worker",
        "She wasn't badly hurt",
        "No one else was injured",
        "It struck operator 0",
        "There was nobody nearby the injured worker",
        "At 10:0 injured operator found",
        "Asked to open the door but pushed the handle into Ada's hip",
    ],
)
def test_a_denial_of_something_else_hides_no_harm(text):
    assert triaged(text).endswith("severe")


def test_a_reports_own_type_and_severity_come_before_its_text():
    assert (
        triaged("then it dropped the part", type="protective_stop", severity="minor") == "protective_stop physics minor"
    )
    assert triaged("it dropped the part", type="planning_mistake").startswith("unclassified")


def test_a_workspace_adds_its_own_words_and_modes_in_its_own_language():
    words = {"grip_loss": ["glisser", "échapper"], "spill": ["renverser"], "severe": ["blessé"]}
    french = Vocabulary(
        language="french", words=words, negations=["pas", "sans"], modes={"spill": {"category": "physics"}}
    )
    assert triaged("l'objet a glissé", french) == "grip_loss physics moderate"
    assert triaged("il n'a pas glissé", french).startswith("unclassified")
    assert triaged("bac renversé, opératrice blessée", french) == "spill physics severe"


@pytest.fixture
def ingest(workspace, simgate):
    def call(text, *flags, name="reports.csv"):
        (workspace.root / name).write_text(text)
        answer = simgate("ingest", name, *flags)
        assert answer.status == 0, answer.err
        return simgate("incidents", "list")["incidents"]

    return call


def test_labels_and_closings_survive_later_ingests_and_steer_the_suite(ingest, simgate):
    sheet = "id,version,description,severity\nA,1,Something odd,\nB,1,Hit the fence,\nC,1,Dropped it,low\n"
    ingest(sheet)
    assert simgate("incidents", "label", "A", "--mode", "latency", "--must-fix", "--by", "line lead").status == 0
    assert simgate("incidents", "close", "B", "--reason", "The fence was moved").status == 0
    after = {row["ref"]: row for row in ingest(sheet + "A,2,Something very odd,\nB,2,Hit the new fence,\n")}
    assert (after["A"]["description"], after["A"]["mode"], after["A"]["category"]) == (
        "Something very odd",
        "latency",
        "timing",
    )
    assert "The fence was moved" in after["B"]["closed"] and any("line lead" in why for why in after["A"]["why"])
    roles = {found["id"]: found["role"] for found in simgate("scenarios", "list")["scenarios"]}
    assert roles == {"incident-latency": "thresholds", "incident-grip-loss": "watch"}
    [turned] = [row for row in ingest(sheet + "B,3,Hit the fence,severe\n") if row["ref"] == "B"]
    assert (turned["closed"], turned["must_fix"]) == (None, True)


def test_marking_down_a_must_fix_incident_takes_a_reason(ingest, simgate):
    ingest("id,description\nA,It struck an operator\n")
    assert "Give a --reason" in simgate("incidents", "label", "A", "--severity", "minor").err
    [row] = simgate("incidents", "label", "A", "--severity", "minor", "--reason", "It was a dummy")["incidents"]
    assert (row["must_fix"], row["waived"]) == (False, True)
    assert "Did you mean 'collision'" in simgate("incidents", "label", "A", "--mode", "colision").err


def test_new_words_reach_the_incidents_on_record(ingest, simgate, workspace):
    assert ingest("id,description\nA,The widget yeeted\n")[0]["mode"] == "unclassified"
    workspace.vocabulary.write_text("words: {grip_loss: [yeet]}\n")
    assert "mode: the text says 'yeeted'" in simgate("incidents", "show", "A")["why"]


def test_failed_calibration_trials_become_incidents_and_held_out_ones_do_not(ingest, workspace):
    (workspace.root / "map.yaml").write_text("codes: {I4: dropped in transit, I6: sensor_frozen}\n")
    rows = ["1,no,calibration,I4", "2,no,calibration,I6", "3,yes,calibration,I4", "4,no,holdout,I4", "5,no,,I4"]
    found = ingest(
        "trial,success,split,failure code\n" + "\n".join(rows), "--source", "map.yaml", "--set", "checkpoint=v1"
    )
    assert sorted((row["row"], row["mode"], row["checkpoint"]) for row in found) == [
        (2, "grip_loss", "v1"),
        (3, "sensor_frozen", "v1"),
    ]


def test_the_checkpoint_comes_from_the_path_or_the_deployments_and_else_the_baseline_stands_in(workspace, simgate):
    copy_checkpoints(workspace.root, "current")
    set_params(workspace.root, baseline="current")
    workspace.mappings.mkdir()
    (workspace.mappings / "a.yaml").write_text("files: [cells/**]\npath: '{robot}/*.csv'\ndeployments: deployed.csv\n")
    (workspace.mappings / "b.yaml").write_text("files: [runs/*]\npath: 'runs/{task}__{checkpoint}.csv'\n")
    (workspace.root / "deployed.csv").write_text("Robot;Policy;From\n;v1;2025-02-01\nr1;v2;15/03/2025\n")
    for name, days in {
        "cells/r1/a.csv": ("01-01", "03-01", "04-01"),
        "cells/r2/a.csv": ("04-02",),
        "runs/Pick__v9.csv": ("05-01",),
    }.items():
        (path := workspace.root / "inbox" / name).parent.mkdir(parents=True)
        path.write_text("date,type\n" + "".join(f"2025-{day},collision\n" for day in days))
    assert simgate("ingest", "inbox").status == 0
    found = simgate("incidents")["incidents"]
    assert [(row["robot"], row["checkpoint"], row["stand_in"]) for row in found] == [
        ("r1", "current", True),
        ("r1", "v1", False),
        ("r1", "v2", False),
        ("r2", "v1", False),
        (None, "v9", False),
    ]
    assert found[-1]["task"] == "pick" and "the baseline, current, stands in" in found[0]["why"][-1]


def test_harm_in_any_column_makes_an_incident_must_fix_whatever_its_rating(ingest):
    rows = [
        "A,Dropped it,,Yes,",
        "B,Dropped it,,No,",
        "C,Dropped it,low,,taken to hospital",
        "D,Dropped it,low,,no injury",
    ]
    found = ingest("id,description,severity,Injury,Follow-up\n" + "\n".join(rows))
    assert sorted(row["ref"] for row in found if row["must_fix"]) == ["A", "C"]


def test_a_later_version_of_a_report_replaces_the_earlier_and_keeps_what_it_leaves_out(ingest):
    ingest("id,date,description\nR-1,2025-03-14,Dropped it\nR-1,2025-03-14,Dropped two\n", "--set", "checkpoint=v1")
    [row] = ingest("id,date,description\nR-1,2025-03-13,Dropped three\n")
    assert (row["description"], row["time"][:10], row["checkpoint"]) == ("Dropped three", "2025-03-13", "v1")
    dated = ingest("id,updated,description\n7,2025-03-20,Hit a rack\n7,2025-03-15,Hit something\n", name="b.csv")
    assert [row["description"] for row in dated if row["ref"] == "7"] == ["Hit a rack"]


def test_neither_a_revision_nor_the_vocabulary_marks_a_severe_incident_down_unseen(workspace, simgate):
    sheet = workspace.root / "reports.csv"
    for rows in ("S-2,1,grip_loss,severe\nF-1,1,fall,\n", "S-2,2,grip_loss,minor\nF-1,1,fall,\n"):
        sheet.write_text(f"id,revision,type,severity\n{rows}")
        simgate("ingest", sheet)
    workspace.vocabulary.write_text("modes:\n  fall: {category: physics, severity: minor}\n")

    def standing():
        return {one["ref"]: (one["must_fix"], one["waived"]) for one in simgate("incidents", "list")["incidents"]}

    assert standing() == {"S-2": (True, False), "F-1": (False, True)}
    assert simgate("incidents", "label", "S-2", "--no-must-fix").status == 2
    assert simgate("incidents", "label", "S-2", "--no-must-fix", "--reason", "It was a drill").status == 0
    assert standing()["S-2"] == (False, True)
