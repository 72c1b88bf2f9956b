"""One dataset covers many tasks, and each frame is labelled with its instruction."""

import json
import shutil

import numpy as np
import polars as pl
import pytest

from simgate.datasets import resumable
from simgate.datasets.folder import read_fingerprints
from simgate.datasets.recipe import Recipe
from simgate.datasets.resolving import resolve_recipe
from simgate.errors import InputError
from simgate.workspace.folder import WorkspaceFolder
from tests.support.errand_tasks import MOVES, WORDINGS, write_errands
from tests.support.lerobot_datasets import Exported
from tests.support.workspaces import TASK, copy_checkpoints, set_params, write_files, write_scenario

EXPORT = ("dataset", "export", "--name", "d", "--edge", 0)


def as_real(made, folder):
    """Copy a v2.1 export as if it had been recorded on a robot."""
    shutil.copytree(made.folder, folder, ignore=shutil.ignore_patterns("simgate.json", "README.md"))
    made.episodes.select("episode_index", "tasks", "length").write_ndjson(folder / "meta/episodes.jsonl")
    return folder


def test_each_task_has_its_share_its_instruction_and_its_own_truth(workspace, simgate):
    write_errands(workspace, go_up={"arguments": {"goal": [0, 1], "clutter": 3}})
    late = {"id": "late", "task": "go-left", "faults": {"command_latency": {"seconds": 0.1}}}
    write_files(workspace.root, {"scenarios/late.yaml": late})
    answer = simgate(*EXPORT, "--episodes", 14)
    made = Exported(answer)

    assert (answer["task"], answer["tasks"]) == (None, list(MOVES))
    counts = {scenario["id"]: scenario["counts"]["episodes"] for scenario in answer["scenarios"]}
    assert counts == {"late": 4, "plain.go-left": 3, "plain.go-right": 4, "plain.go-up": 3}
    for episode, task, texts in made.episodes.select("episode_index", "task_name", "tasks").iter_rows():
        assert texts[0] in WORDINGS[task]
        assert set(np.array(made.instructions)[made.frames["episode_index"] == episode]) == set(texts)
        assert (made.values("action", episode) == MOVES[task]).all()
    assert set(made.instructions) == {text for wordings in WORDINGS.values() for text in wordings}
    assert made.episodes["success"].all()

    # The tasks differ in `clutter`, which comes first among their observations.
    assert made.info["features"]["true.observations"]["names"] == ["hand.0", "hand.1", "lamp.0"]
    assert (made.values("true.observations") == made.values("observation.state")).all()
    late_episodes = made.episodes.filter(scenario="late")["episode_index"].implode()
    assert (made.frames["true.faults_active"] == made.frames["episode_index"].is_in(late_episodes)).all()

    assert set(read_fingerprints(made.folder)) == {f"seed:{seed}" for seed in made.episodes["seed"]}
    assert made.episodes["seed"].n_unique() == 14
    assert "| go-right | 4 |" in (made.folder / "README.md").read_text().replace("\\", "")
    assert "../tasks/errands/listener.py" in (workspace.root / "datasets/dvc.yaml").read_text()
    assert not simgate("dataset", "export", "--name", "d")["new"]
    assert simgate("dataset", "list")["datasets"][0]["tasks"] == list(MOVES)


def test_tasks_are_chosen_by_selector_or_scenario_and_unlike_ones_are_refused(workspace, simgate):
    right = {"arguments": {"goal": [1, 0], "clutter": 3}}
    write_errands(workspace, go_right=right, go_up={"arguments": {"goal": [0, 1], "actions": 3}})

    def tasks_of(**keys):
        return [task.name for task in resolve_recipe(WorkspaceFolder(workspace.root), Recipe(**keys)).tasks]

    assert tasks_of(task=("go-*", "!go-up")) == tasks_of(scenarios=("plain.go-right", "plain.go-left"))
    assert tasks_of(task="go-[lr]*") == ["go-left", "go-right"]
    assert tasks_of(task="errands") == tasks_of(scenarios="plain") == list(MOVES)
    with pytest.raises(InputError, match="one text cannot label 3 tasks"):
        tasks_of(prompt="Go")
    with pytest.raises(InputError, match="A randomisation is of one task"):
        tasks_of(kind="randomisation")

    error = simgate(*EXPORT)["error"]
    assert "go-left, go-right\n    action: action [2] (delta)\n  go-up\n    action: action [3] (delta)" in error
    error = simgate(*EXPORT, "--task", "go-left", "--task", "go-right", "--observations", "clutter")["error"]
    assert "state: clutter [3]" in error and "choose --observations" in error
    assert not list(workspace.root.glob("datasets/**/*.*"))


@pytest.mark.slow
def test_real_episodes_of_many_tasks_are_mixed_in_and_compared_by_task(workspace, simgate, tmp_path):
    write_errands(workspace)
    made = Exported(simgate(*EXPORT, "--episodes", 6, "--lerobot", "v2.1"))
    real = as_real(made, tmp_path / "floor")
    mixing = ("dataset", "export", "--episodes", 6, "--real", real, "--real-share", 0.5)
    mixed = Exported(simgate(*mixing))
    recordings = mixed.episodes.filter(origin="real").sort("source_episode")
    assert recordings["tasks"].to_list() == made.episodes["tasks"].to_list()
    assert mixed.info["total_tasks"] == len(set(mixed.instructions))

    def outside(*options):
        channels = simgate("dataset", "compare", "d", real, *options)["channels"]
        return {channel["name"]: (channel["outside"], channel["runs"]["finished"]) for channel in channels}

    assert outside()["action.0"] == (0, 6)
    assert outside("--task", "go-up")["action.0"] == (0, 2)
    made.episodes.select("episode_index", "length").write_ndjson(real / "meta/episodes.jsonl")
    sideways_frames = made.episodes.filter(pl.col("task_name") != "go-up")["length"].sum()
    assert outside("--task", "go-up")["action.0"] == (sideways_frames, 6)
    assert "has no instruction for 6 episodes" in simgate(*mixing)["error"]


@pytest.mark.slow
def test_an_export_that_stops_in_a_later_task_goes_on_to_the_same_dataset(workspace, simgate, monkeypatch):
    write_errands(workspace)
    monkeypatch.setattr(resumable, "FILE_EPISODES", 2)
    export = (*EXPORT, "--episodes", 9, "--lerobot", "v2.1", "--images", "rgb")
    whole = simgate(*export)
    shutil.rmtree(whole["path"])
    save_progress = resumable.ResumableWriter._save_progress

    def run_out_of_room(writer, **changes):
        if changes["deals"] > 5:
            raise OSError(28, "No space left on device")
        save_progress(writer, **changes)

    with monkeypatch.context() as patch:
        patch.setattr(resumable.ResumableWriter, "_save_progress", run_out_of_room)
        assert "no room" in simgate(*export)["error"]
    assert json.loads((workspace.root / "datasets/.unfinished-d/progress.json").read_text())["deals"] == 5
    assert simgate(*export)["dataset"] == whole["dataset"]


@pytest.mark.slow
def test_an_instruction_that_changes_labels_the_frames_from_then_on(workspace, simgate):
    write_errands(workspace, go_up={"instruction": {"signal": "info.order"}})
    made = Exported(simgate(*EXPORT, "--task", "go-up", "--episodes", 1))
    assert made.instructions == ["Set off"] * 2 + ["Go on"] * 8
    assert made.episodes["tasks"].to_list() == [["Set off", "Go on"]]


@pytest.mark.slow
def test_a_built_in_task_has_its_instruction_unless_its_recipe_is_from_before_it_had_one(workspace, simgate):
    copy_checkpoints(workspace.root, "fast")
    write_scenario(workspace.root, "nominal", time_limit_s=0.2)
    set_params(workspace.root, rollout__workers=1)
    export = (*EXPORT, "--episodes", 1)
    assert set(Exported(simgate(*export)).instructions) == {"Pick up the part and put it in the bin."}

    recipe = workspace.root / "datasets/recipes/d.yaml"
    recipe.write_text(recipe.read_text().replace("instructions: true\n", ""))
    assert set(Exported(simgate("dataset", "export", "--name", "d", "--replace")).instructions) == {TASK}
    assert not simgate(*export)["new"]


@pytest.mark.slow
def test_a_reworded_instruction_labels_its_episode_and_an_empty_or_swapped_one_never_does(workspace, simgate):
    write_errands(workspace)
    faults = {
        "reworded": {"instruction_wording": {"wordings": ["Climb"]}},
        "silent": {"instruction_empty": {}},
        "swapped": {"instruction_swapped": {"wordings": ["Go left"]}},
    }
    for name, fault in faults.items():
        write_files(workspace.root, {f"scenarios/{name}.yaml": {"id": name, "task": "go-up", "faults": fault}})
    answer = simgate(*EXPORT, "--task", "go-up", "--episodes", 4)
    made = Exported(answer)
    assert "left out: silent, swapped" in answer.err
    labels = {(scenario, *texts) for scenario, texts in made.episodes.select("scenario", "tasks").iter_rows()}
    assert labels == {("plain.go-up", "Go up"), ("reworded", "Climb")}
    assert (made.values("action") == MOVES["go-up"]).all()
    for command in ("export", "randomise"):
        assert "teach a policy not to listen" in simgate("dataset", command, "--scenario", "swapped")["error"]
