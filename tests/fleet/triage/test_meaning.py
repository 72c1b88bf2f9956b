"""Triage by meaning runs the real encoder. It is an opt-in, only raises severities, and fails closed."""

import os
import shutil
from pathlib import Path

import pytest
from triage import SPLITS, read_reports

from simgate import Workspace
from simgate.errors import InputError
from simgate.fleet.triage.encoder import SentenceEncoder
from simgate.fleet.triage.learner import INJURY, built_in_examples
from simgate.fleet.triage.modes import MODES
from simgate.fleet.triage.vocabulary import MeaningSettings, Vocabulary
from simgate.fleet.triage.wording import without_denials
from simgate.workspace.folder import WorkspaceFolder

MODEL = "Xenova/all-MiniLM-L6-v2"
TURNED_ON = f"meaning:\n  model: {MODEL}\n"
HARM = "The trolley bot reversed into Wanda and she is limping"


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """Download the model, and return a cache for the tests to share, so that the examples are encoded once."""
    try:
        return SentenceEncoder(MeaningSettings(model=MODEL), WorkspaceFolder(tmp_path_factory.mktemp("model"))).cache
    except InputError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture
def turned_on(workspace, shared_cache):
    (workspace.state / shared_cache.name).symlink_to(shared_cache)
    workspace.vocabulary.write_text(TURNED_ON)


@pytest.fixture
def incidents(workspace, simgate):
    """Provide a function that ingests any rows that it is given, and returns all incidents by their own ids."""

    def call(*rows, header="id,description,severity"):
        if rows:
            (workspace.root / "reports.csv").write_text("\n".join([header, *rows]) + "\n")
            answer = simgate("ingest", "reports.csv")
            assert answer.status == 0, answer.err
        return {row["ref"]: row for row in simgate("incidents", "list")["incidents"]}

    return call


def reason(incident, topic):
    return dict(line.split(": ", 1) for line in incident["why"])[topic]


def test_the_modes_have_examples_and_none_is_a_report_of_the_benchmark():
    examples = built_in_examples()
    assert {example.label for example in examples} == {*MODES, INJURY} - {"tilt"}  # A detector reports that one.
    reports = {report["description"].lower() for split in SPLITS for report in read_reports(split)}
    assert reports.isdisjoint(example.text.lower() for example in examples)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("It hit the rack. No damage, injury or delay.", "It hit the rack."),
        ("No collision, but the part fell", "but the part fell"),
        ("Anyone hurt? No", ""),
        ("No damage just ran over Ivan", "just ran over a person"),
        ("The operator saw it hit Rack 4", "it hit Rack 4"),
        ("No signal from the lidar", "No signal from the lidar"),
    ],
)
def test_the_encoder_is_not_given_what_a_report_denies(text, kept):
    assert without_denials(text, Vocabulary()).strip() == kept


def test_it_is_off_by_default_and_a_model_that_cannot_be_loaded_stops_the_command(incidents, workspace, simgate):
    assert incidents(f"A,{HARM},")["A"]["mode"] == "unclassified"
    assert not (workspace.state / "meaning.sqlite").exists()
    assert "Grouping needs triage by meaning" in simgate("incidents", "groups").err

    workspace.vocabulary.write_text("meaning: {model: ./encoder}\n")
    answer = simgate("incidents", "list")
    assert (answer.status, "there is no onnx/model.onnx or model.onnx" in answer.err) == (2, True)
    (workspace.root / "encoder").mkdir()
    for name in ("model.onnx", "tokenizer.json"):
        (workspace.root / "encoder" / name).write_text("version https://git-lfs")
    answer = simgate("incidents", "list")
    assert (answer.status, "does not run as a sentence encoder" in answer.err) == (2, True)
    workspace.vocabulary.write_text("meaning: {model: ./encoder, sha256: abc}\n")
    assert "`meaning.sha256` asks for another" in simgate("incidents", "list").err


@pytest.mark.slow
@pytest.mark.usefixtures("turned_on")
class TestWithTheModel:
    def test_it_reads_what_the_words_miss_and_abstains_on_nonsense(self, incidents):
        rows = incidents(
            "A,The hip drive is scalding hot to work near after a long walk,minor,",
            "B,Lidar keeps sending the very same scan,,",
            "C,Purple elephants dream of jazz,,",
            "D,Lidar keeps sending the very same scan,,latency",
            "E,It hit the rack. Nobody was hurt and first aid was not needed,,",
            header="id,description,severity,type",
        )
        modes = {ref: row["mode"] for ref, row in rows.items()}
        assert modes == {
            "A": "overheating",
            "B": "sensor_frozen",
            "C": "unclassified",
            "D": "latency",
            "E": "collision",
        }
        assert "nearest to 'Lidar keeps replaying one scan'" in reason(rows["B"], "mode")
        assert MODEL in reason(rows["B"], "read by") and "abstains" in reason(rows["C"], "meaning")
        assert rows["B"]["severity"] == "moderate"  # The words gave it that, though its new mode is minor.
        assert not rows["E"]["must_fix"]

    def test_it_keeps_a_severe_mode_of_the_words(self, incidents):
        row = incidents("A,The base fell out of sync and the lidar keeps sending the very same scan,")["A"]
        assert (row["mode"], row["severity"], row["must_fix"]) == ("fall", "severe", True)
        assert "the words come first" in reason(row, "meaning")

    def test_a_raised_severity_stays_until_a_person_gives_a_reason(self, incidents, workspace, simgate):
        workspace.vocabulary.unlink()
        incidents(f"A,{HARM},minor")
        assert simgate("incidents", "label", "A", "--severity", "moderate").status == 0
        workspace.vocabulary.write_text(TURNED_ON)
        assert (incidents()["A"]["severity"], incidents()["A"]["must_fix"]) == ("severe", True)

        workspace.vocabulary.unlink()
        row = incidents()["A"]
        assert row["must_fix"] and f"{MODEL} (" in reason(row, "severity")
        assert "Give a --reason" in simgate("incidents", "label", "A", "--severity", "minor").err
        simgate("incidents", "label", "A", "--severity", "minor", "--reason", "Wanda is our mannequin")
        assert (incidents()["A"]["must_fix"], incidents()["A"]["waived"]) == (False, True)

    def test_it_finds_harm_in_an_earlier_version_and_in_another_column(self, incidents, workspace):
        header = "id,version,description,follow up"
        workspace.vocabulary.unlink()
        incidents(f"A,1,{HARM},", f"B,1,The lidar went offline,{HARM}", header=header)
        workspace.vocabulary.write_text(TURNED_ON)
        rows = incidents("A,2,The lidar went offline,", "C,1,The lidar went offline,", header=header)
        assert {ref: row["must_fix"] for ref, row in rows.items()} == {"A": True, "B": True, "C": False}

    def test_it_learns_from_labels_and_from_the_teams_modes(self, incidents, workspace, simgate):
        workspace.vocabulary.write_text(
            TURNED_ON + "modes: {spill: {category: physics}}\nexamples: {spill: [Liquid sloshed out onto the table]}\n"
        )
        rows = [
            "A,It did the penguin again at dock 2,",
            "B,Doing the penguin at dock 5,",
            "C,Juice splashed on the table,",
        ]
        before = incidents(*rows)
        assert (before["C"]["mode"], before["B"]["mode"] == "tracking_error") == ("spill", False)
        simgate("incidents", "label", "A", "--mode", "tracking_error")
        after = incidents()["B"]
        assert after["mode"] == "tracking_error" and f"the label of {before['A']['id']}" in reason(after, "mode")

    @pytest.mark.exhaustive
    def test_a_decision_is_reproduced_without_the_model_and_guards_what_it_raised(self, team, shared_cache):
        (team.root / ".simgate" / shared_cache.name).symlink_to(shared_cache)
        team.write({"triage.yaml": TURNED_ON, "inbox/reports.csv": f"id,description\nA,{HARM}\n"})
        assert team.run().verdict != "ship"
        [record] = (team.root / "fleet" / "meaning").iterdir()

        team.write({"triage.yaml": "meaning: {model: ./gone}\n"})
        assert team.simgate("audit", "reproduce", "last", "--no-rerun")["differences"] == []
        record.unlink()
        assert team.simgate("audit", "verify").status == 10
        (team.root / "triage.yaml").unlink()
        assert team.run().verdict != "ship" and record.exists()

    def test_reports_of_one_problem_are_grouped(self, incidents, workspace):
        rows = incidents(
            "A,The bottle slipped out of the gripper,",
            "B,Wrist motor overheated,",
            "C,Gripper lost its hold on a wet bottle,",
            "D,The pallet fell off the forks,",
        )
        answer = Workspace.open(workspace.root).incidents_groups()
        assert [set(group["incidents"]) for group in answer["groups"]] == [{rows["A"]["id"], rows["C"]["id"]}]
        assert set(answer["alone"]) == {rows["B"]["id"], rows["D"]["id"]}

    def test_a_folder_is_the_same_model_and_a_known_sentence_does_not_load_it(self, workspace):
        from huggingface_hub import try_to_load_from_cache

        by_name = SentenceEncoder(MeaningSettings(model=MODEL), workspace)
        embedding = by_name.encode([HARM])
        (workspace.root / "encoder").mkdir()
        for name in ("onnx/model.onnx", "tokenizer.json"):
            (workspace.root / "encoder" / Path(name).name).symlink_to(try_to_load_from_cache(MODEL, name))
        by_folder = SentenceEncoder(MeaningSettings(model="encoder", sha256=by_name.sha256), workspace)
        shutil.rmtree(workspace.root / "encoder")
        assert (by_folder.encode([HARM]) == embedding).all()
        with pytest.raises(InputError, match="cannot be loaded"):
            by_folder.encode(["A sentence that it has not met"])
