"""A workspace's dvc.yaml follows the installed release, and its stages run in the command's own process."""

import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from simgate.errors import InputError, SimgateError
from simgate.system.invocation import Invocation
from simgate.workspace import documents
from simgate.workspace.pipeline import template
from simgate.workspace.pipeline.graph import Pipeline
from simgate.workspace.pipeline.merging import merge_pipelines
from simgate.workspace.pipeline.template import FOLLOWED, follow_release
from tests.support.decisions import STAGES
from tests.support.paths import PROJECT, SCRIPTS
from tests.support.workspaces import copy_checkpoints

RELEASED = (PROJECT / "dvc.yaml").read_text()
OWN_STAGE = """
  pin-up:  # For the team's wall.
    cmd: cp results/summary.md wall.md
    deps: [results/summary.md]
    outs: [wall.md]
"""
LATER_RELEASE = {
    "  illustrate:\n": "  draw:\n",
    "stage illustrate": "stage draw",
    "results/motion.parquet": "results/logs.parquet",
    "      - results/today.json\n": "      - results/today.json\n      - results/tools.json\n",
    "  report:\n": "  notify:\n    cmd: simgate stage notify\n    deps:\n      - results/decision.json\n\n  report:\n",
}
TEAMS_EDITS = {
    "cmd: simgate stage illustrate\n": "cmd: nice simgate stage illustrate  # It can wait.\n",
    "      - results/curves.json\n      - results/replays.json\n": (
        "      - results/curves.json\n      - results/replays.json:\n          cache: false\n"
    ),
    "      - ${paths.scenarios}\n": "      - ${paths.scenarios}\n      - meshes\n",
}


def edited(text, edits):
    for old, new in edits.items():
        assert old in text, old
        text = text.replace(old, new)
    return text


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a release whose dvc.yaml has these edits."""

    def call(edits):
        (tmp_path / "dvc.yaml").write_text(edited(RELEASED, edits))
        monkeypatch.setattr(template, "template_folder", lambda: tmp_path)

    return call


@pytest.mark.parametrize("made_by", ["this release", "the first release"])
def test_dvc_yaml_takes_a_releases_changes_and_keeps_the_teams_edits(workspace, install, made_by):
    path = workspace.root / "dvc.yaml"
    if made_by == "the first release":
        (workspace.root / FOLLOWED).unlink()
    path.write_text(edited(RELEASED, TEAMS_EDITS) + OWN_STAGE)
    assert not follow_release(workspace.root)

    install(LATER_RELEASE)
    assert follow_release(workspace.root)
    expected = edited(edited(RELEASED, TEAMS_EDITS), LATER_RELEASE) + OWN_STAGE
    assert YAML().load(path) == YAML().load(expected)
    assert all(comment in path.read_text() for comment in ("# It can wait.", "# For the team's wall.", "# The nightly"))
    with Pipeline(workspace, Invocation()) as pipeline:
        assert pipeline.stages() == [*STAGES[:8], "draw", "search", "notify", "report", "pin-up"]

    followed = path.read_bytes()
    (workspace.root / FOLLOWED).unlink()  # As after a kill between the two writes.
    assert not follow_release(workspace.root) and not follow_release(workspace.root) and path.read_bytes() == followed


def test_what_the_team_took_out_stays_out(workspace, install):
    path = workspace.root / "dvc.yaml"
    path.write_text(RELEASED.partition("  report:\n")[0].replace("      - results/growth.json\n", ""))
    install({"results/junit.xml": "results/checks.xml", "results/earned.json": "results/met.json"})
    assert follow_release(workspace.root)
    assert "results/met.json" in path.read_text()
    assert "growth.json" not in path.read_text() and "report" not in YAML().load(path)["stages"]


@pytest.mark.parametrize(
    ("ours", "theirs", "says"),
    [
        ({"simgate stage gate": "./our-gate.sh"}, {"stage gate": "stage judge"}, "edited stages.gate.cmd"),
        ({"pin-up:": "notify:"}, LATER_RELEASE, "adds a stage notify"),
        ({"pin-up:": "draw:"}, LATER_RELEASE, "illustrate is now called draw"),
        ({}, {"results/summary.md": "results/brief.md"}, "pin-up depends on results/summary.md"),
        (TEAMS_EDITS, {"results/replays.json": "results/films.json"}, "edited results/replays.json"),
        ({"stages:\n": "stages: [\n"}, LATER_RELEASE, "not valid YAML"),
    ],
)
def test_a_conflict_is_named_and_loses_nothing(workspace, install, ours, theirs, says):
    text = edited(RELEASED + OWN_STAGE, ours)
    (workspace.root / "dvc.yaml").write_text(text)
    install(theirs)
    with pytest.raises(InputError, match=says):
        follow_release(workspace.root)
    assert (workspace.root / "dvc.yaml").read_text() == text and (workspace.root / FOLLOWED).read_text() == RELEASED


PATHS = st.sets(st.sampled_from("abcdef"))


@given(PATHS, PATHS, PATHS)
def test_a_merged_list_has_each_sides_additions_and_neither_sides_removals(old, team, new):
    def pipeline(deps):
        return YAML().load(documents.dump({"stages": {"only": {"cmd": "true", "deps": ["kept", *sorted(deps)]}}}))

    merged = pipeline(team)
    merge_pipelines(pipeline(old), merged, pipeline(new))
    assert sorted(merged["stages"]["only"]["deps"]) == sorted({"kept", *(team & new), *((team | new) - old)})


def test_dvc_repro_stops_once_when_dvc_yaml_has_to_follow(workspace):
    copy_checkpoints(workspace.root, "robust")
    older = RELEASED.replace("      - results/today.json\n", "")
    for name in ("dvc.yaml", FOLLOWED):
        (workspace.root / name).write_text(older)
    environment = os.environ | {"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["dvc", "repro"], env=environment, capture_output=True, text=True, check=False)
    assert done.returncode and "dvc.yaml now follows this release" in done.stderr
    assert YAML().load(workspace.root / "dvc.yaml") == YAML().load(RELEASED)


@pytest.mark.slow
def test_our_stages_run_in_this_process_and_an_edited_command_in_a_shell(workspace, monkeypatch):
    copy_checkpoints(workspace.root, "robust")
    monkeypatch.setattr("simgate.stages.prepare.hash_all_code", lambda: "of this process")
    monkeypatch.chdir(workspace.root / "inbox")

    def prepared(command, candidate=None):
        (workspace.root / "dvc.yaml").write_text(RELEASED.replace("cmd: simgate stage prepare", f"cmd: {command}"))
        with Pipeline(workspace, Invocation(candidate)) as pipeline:
            assert pipeline.reproduce("prepare")
        assert f"cmd: {command}" in (workspace.root / "dvc.lock").read_text()
        return workspace.results.code.read_text()

    assert "of this process" in prepared("simgate stage prepare")
    assert "of this process" not in prepared("nice simgate stage prepare")
    for command in ("simgate stage prepare", "nice simgate stage prepare"):
        with pytest.raises(InputError, match="no checkpoint 'absent'"):
            prepared(command, "absent")
    with pytest.raises(SimgateError, match=r"A stage failed.*exited with 3"):
        prepared("exit 3")
    assert Path.cwd() == workspace.root / "inbox"
