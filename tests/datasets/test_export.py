"""`simgate dataset export` writes labelled episodes, on real MuJoCo and DVC."""

import json
import os
import shutil
import subprocess
import time

import numpy as np
import pytest

from simgate.datasets import resumable
from simgate.datasets.failure_boundary import draw_widened, fit_boundary
from simgate.datasets.recipe import Recipe
from simgate.datasets.resolving import resolve_recipe
from simgate.scenarios.draws import draw_episodes
from simgate.system.invocation import Invocation
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.pipeline.graph import Pipeline
from simgate.zoo.ur3.expert import STEADY
from simgate.zoo.ur3.pick_place import PickPlace
from tests.support.ball_task import BALL
from tests.support.commands import commit, dvc, git
from tests.support.decisions import STAGES
from tests.support.episodes import Scripted, example_policy, scenario, traced
from tests.support.lerobot_datasets import LATE, Exported
from tests.support.paths import SCRIPTS
from tests.support.walk_task import gym_task
from tests.support.workspaces import (
    TASK,
    add_python_checkpoint,
    copy_checkpoints,
    set_params,
    write_files,
    write_scenario,
)

EXPORT = ("dataset", "export", "--name", "d", "--edge", 0)


@pytest.fixture
def cell(workspace):
    copy_checkpoints(workspace.root, "fast")
    write_scenario(workspace.root, "late", faults=LATE)
    set_params(workspace.root, rollout__workers=1)
    return workspace.root


def test_each_frame_has_what_the_policy_saw_the_experts_label_and_the_truth(cell, simgate):
    noise = {"target": "part_pos", "std": 0.003, "onset_s": 0.5, "duration_s": 0.25}
    write_scenario(cell, "late", faults=LATE | {"sensor_noise": noise})
    write_scenario(cell, "person", faults={"person": {"x_m": 0.6}})
    answer = simgate(*EXPORT, "--checkpoint", "fast", "--expert", "scripted", "--episodes", 6)
    made = Exported(answer)
    assert (answer["episodes"], answer["frames"]) == (6, len(made.frames)) == (6, made.info["total_frames"])
    assert made.frames["index"].to_list() == list(range(answer["frames"]))
    for episode in range(6):
        outcome, row = traced(example_policy("ur3", "fast"), made.draw(episode)), made.episodes.row(episode, named=True)
        trace, truth = outcome.trace, {name: outcome.trace[f"true.{name}"][:-1] for name in PickPlace.spec.observations}
        for key, name, expected in (
            ("observation.state", "part_pos", trace["part_pos"]),
            ("true.observations", "part_pos", truth["part_pos"]),
            ("true.poses", "part.", trace["@state"][:-1, -15:-8]),
            ("true.measures", "force_n", trace["@measured.force_n"][:-1, None]),
            ("command.sent", None, trace["action"]),
            ("command.applied", None, trace["@applied"]),
            ("action", None, STEADY(truth)),
        ):
            assert made.values(key, episode, name) == pytest.approx(expected, abs=1e-6, rel=1e-6), key
        held = made.values("true.measures", episode, "held")[:, 0] > 0
        assert (made.values("true.forces_n", episode, "finger_left")[held] > 0.1).mean() > 0.5
        assert (row["success"], made.values("next.success", episode).sum()) == (outcome.success,) * 2
        assert made.values("next.done", episode)[:, 0].tolist() == [False] * (row["length"] - 1) + [True]
        assert made.values("next.violation", episode).any() == row["violation"]
        progress, violations = (
            trace["@measured.progress"],
            outcome.drops + outcome.contacts + (outcome.peak_force_n > 250),
        )
        if row["scenario"] == "late":
            expected = progress[-1] - progress[0] + outcome.success - violations
            assert made.values("next.reward", episode).sum() == pytest.approx(expected, abs=1e-4)
        noisy = (trace["part_pos"] != truth["part_pos"]).any(axis=1)
        assert noisy.sum() == 5 * (row["scenario"] == "late")
        assert made.values("true.faults", episode, "sensor_noise.part_pos.std")[:, 0] == pytest.approx(0.003 * noisy)
        assert made.values("true.poses", episode, "person").any() == (row["scenario"] == "person")
    assert made.episodes["violation"].any()
    state = made.values("observation.state")
    for name, expected in (("mean", state.mean(0)), ("std", state.std(0)), ("q10", np.quantile(state, 0.1, axis=0))):
        assert made.stats["observation.state"][name] == pytest.approx(expected, abs=1e-6)


def test_the_expert_drives_by_the_truth_and_a_twin_lacks_only_its_fault(cell, simgate):
    faults = {"sensor_bias": {"target": "part_pos", "size": 0.05}, "payload": {"mass_kg": {"uniform": [0.3, 0.5]}}}
    write_scenario(cell, "biased", faults=faults)
    answer = simgate(*EXPORT, "--episodes", 4, "--pairs", "sensor_bias")
    made = Exported(answer)
    assert "left out: late" in answer.err and made.episodes["success"].all()
    assert made.episodes.select("twin", "counterfactual").rows() == [(1, False), (0, True), (3, False), (2, True)]
    one, twin = made.draw(2), made.draw(3)
    assert (twin.seed, twin.faults) == (one.seed, one.faults[:1]) and one.seed != made.draw(0).seed
    assert (made.values("true.poses", 2) == made.values("true.poses", 3)).all()
    assert np.abs(made.values("observation.state", 2) - made.values("observation.state", 3)).max() > 0.02


def test_draws_gather_where_the_checkpoint_starts_to_fail(cell, simgate):
    answer = simgate("dataset", "export", "--checkpoint", "fast", "--episodes", 120)
    made, [told] = Exported(answer), answer["scenarios"]
    edge, plain = (made.episodes.filter(on_edge=one) for one in (True, False))
    assert (len(edge), told["counts"]["on_edge"]) == (60, 60) and "The edge is near" in told["edge"]
    assert "give --expert or --only-good" in answer.err
    assert plain["violation"].mean() > 0.85 and 0.2 < edge["violation"].mean() < 0.8
    evaluated = {one.seed for family in ("correlation", "any") for one in draw_episodes(scenario(LATE), family, 200)}
    assert made.episodes["seed"].n_unique() == 120 and evaluated.isdisjoint(made.episodes["seed"])


@pytest.mark.parametrize(
    ("faults", "key", "fails", "within"),
    [
        ({"friction": {"coefficient": {"uniform": [0.1, 0.2]}}}, "coefficient", lambda v: v < 0.45, (0.3, 0.6)),
        ({"payload": {"mass_kg": {"uniform": [2, 3]}}}, "mass_kg", lambda v: v > 1.2, (0.7, 1.7)),
        ({"part_pose": {"x_m": {"uniform": [-0.09, 0.09]}}}, "x_m", lambda v: abs(v) > 0.06, (0.045, 0.075)),
    ],
)
def test_a_planted_edge_is_found_though_it_lies_outside_the_scenario(faults, key, fails, within):
    made = scenario(faults)
    pilot = [draw_widened(PickPlace.spec, made, seed) for seed in range(128)]
    edge = fit_boundary(pilot, [fails(one.faults[0].values[key]) for one in pilot])
    found = np.abs([edge.draw(PickPlace.spec, made, seed).faults[0].values[key] for seed in range(200)])
    assert ((within[0] < found) & (found < within[1])).mean() > 0.7
    assert not fit_boundary(pilot, [False] * 128).weights


def test_images_are_what_the_camera_gave_and_the_labels_move_with_them(cell, simgate, opengl):
    faults = {
        "camera_intrinsics": {"centre_px": 10.0},
        "observation_latency": {"target": "rgb", "seconds": 0.2},
        "clutter": {"count": 2, "gap_m": 0.06},
    }
    write_scenario(cell, "seen", faults=faults, time_limit_s=1.5, purpose="data")
    made = Exported(simgate(*EXPORT, "--episodes", 2, "--images", "depth,segmentation,boxes"))
    assert made.episodes["scenario"].to_list() == ["seen"] * 2
    trace = traced(Scripted(STEADY), made.draw(1, 1.5), looks=True).trace
    rgb, labels = made.pictures("rgb", 1), made.values("true.segmentation.rgb", 1)
    assert (rgb == trace["rgb"]).all() and made.pictures("depth", 1) / 1000 == pytest.approx(trace["depth"], abs=6e-4)
    names = made.info["features"]["true.segmentation.rgb"]["info"]["labels"]
    red, part = rgb[..., 0] > 2.5 * rgb[..., 1:].max(axis=-1) + 20, labels == names.index("part")
    assert (red & part).sum() / (red | part).sum() > 0.75 and (labels == names.index("robot")).any()
    rows, columns = np.nonzero(part[0])
    box = [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
    assert made.values("true.boxes.rgb", 1, "part.")[0].tolist() == box
    coco = json.loads((made.folder / "coco/annotations.json").read_text())
    kinds = {one["name"]: one["id"] for one in coco["categories"]}
    [image] = (one for one in coco["images"] if (one["episode_index"], one["frame_index"]) == (1, 0))
    [label] = (
        one for one in coco["annotations"] if (one["image_id"], one["category_id"]) == (image["id"], kinds["part"])
    )
    assert (label["bbox"], label["area"], len(coco["images"])) == (box, len(rows), 12) and "clutter" in kinds
    assert np.ravel(made.stats["observation.images.rgb"]["max"]) == pytest.approx(
        np.concatenate([made.pictures("rgb", 0), rgb]).max(axis=(0, 1, 2)) / 255
    )


def test_a_gymnasium_task_gives_its_own_reward_and_pictures_and_takes_an_expert(workspace, simgate):
    gym_task(workspace)
    manifest = {"task": "walk", "kind": "python", "entry": "e.py:Count", "observations": ["x"]}
    source = "class Count:\n    n = -1\n    def __call__(self, seen):\n        self.n += 1\n        return self.n % 2\n"
    write_files(workspace.root, {"teacher/e.py": source, "teacher/manifest.yaml": manifest})
    options = ("--checkpoint", "p", "--expert", "./teacher", "--images", "rgb", "--prompt", "Walk", "--episodes", 3)
    made = Exported(simgate(*EXPORT, *options))
    assert made.values("action", 2)[:, 0].tolist() == [0, 1] * 4 and (made.values("command.sent") == 1).all()
    assert (made.values("next.reward") == 1).all() and made.episodes["tasks"].to_list() == [["Walk"]] * 3
    assert made.pictures("pixels", 1)[:, 0, 0, 0].tolist() == list(range(100, 140, 5))
    assert "only its own pictures" in simgate("dataset", "export", "--images", "depth")["error"]


def test_a_teams_model_gives_poses_forces_depth_and_labels(workspace, simgate, opengl):
    write_files(workspace.root, BALL)
    made = Exported(simgate(*EXPORT, "--episodes", 2, "--images", "depth,segmentation,boxes", "--lossy"))
    x_m, on_ball = made.values("true.poses", 0, "ball.x"), made.values("true.segmentation.top", 0)[-1] == 1
    assert x_m == pytest.approx(made.values("observation.state", 0)) == -np.sign(x_m) * made.values("next.reward", 0)
    assert made.values("true.forces_n", 0)[-1, 0] == pytest.approx(9.81, rel=0.02)
    depth_mm, rgb = made.pictures("top_depth", 0)[-1], made.pictures("top", 0)[-1].astype(int)
    assert (int(depth_mm[on_ball].min()), int(depth_mm[0, 0])) == pytest.approx((1600, 2000), abs=15)
    assert ((depth_mm < 1990) == on_ball).all()
    assert (rgb[on_ball, 0] - rgb[on_ball, 1]).mean() > 80 and on_ball.shape == (32, 48)


@pytest.mark.slow
def test_dvc_keeps_each_version_and_no_night_makes_one(cell, simgate, monkeypatch):
    monkeypatch.setenv("PATH", f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}")
    first = simgate(*EXPORT, "--episodes", 2)
    assert first["new"] and not simgate(*EXPORT, "--episodes", 2)["new"]
    commit(cell)
    assert not git(cell, "ls-files", "datasets/d") and first["dvc"] in (cell / "datasets/dvc.lock").read_text()
    assert "(episodes from 2 to 3)" in simgate(*EXPORT, "--episodes", 3)["error"] and not git(cell, "status", "--short")
    write_scenario(cell, "nominal")
    with Pipeline(WorkspaceFolder(cell), Invocation()) as pipeline:
        assert pipeline.stages() == STAGES
    dvc(cell, "repro", "datasets/dvc.yaml")
    versions = {one["dataset"]: one["path"] for one in simgate("dataset", "list")["datasets"]}
    assert (
        len(versions) == 2
        and versions[first["dataset"]] is None
        and "nominal" in (cell / "datasets/d/README.md").read_text()
    )
    write_files(cell, {"datasets/recipes/d.yaml": {"scenarios": ["nomnal"]}})
    failed = subprocess.run(["dvc", "repro", "datasets/dvc.yaml"], capture_output=True, text=True, check=False)
    assert "Did you mean 'nominal'?" in failed.stderr and (cell / "datasets/d/meta/info.json").is_file()
    git(cell, "checkout", "datasets")
    dvc(cell, "checkout", "--force", "datasets/dvc.yaml")
    assert first["dataset"] in (cell / "datasets/d/README.md").read_text()


@pytest.mark.slow
def test_an_export_that_is_killed_or_finds_no_room_leaves_no_dataset_and_goes_on_to_the_same_one(
    cell, simgate, tmp_path
):
    write_scenario(cell, "late", faults=LATE, time_limit_s=0.1)
    other = shutil.copytree(cell, tmp_path / "other")
    arguments = [SCRIPTS / "simgate", *map(str, EXPORT), "--episodes", "2000", "--json"]
    cramped = subprocess.run(["prlimit", "--fsize=50000", *arguments], capture_output=True, text=True, check=False)
    assert cramped.returncode == 1 and "no room" in cramped.stdout and not list(cell.glob("datasets/**/info.json"))
    running = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
    while not list(cell.glob("datasets/.unfinished-d/dataset/data/*/file-001.parquet")):
        assert running.poll() is None
        time.sleep(0.01)
    running.kill()
    running.wait()
    assert not (cell / "datasets/d").exists() and not list(cell.glob("datasets/**/info.json"))
    assert ".unfinished" not in git(cell, "status", "--short", "--untracked-files=all")
    resumed = simgate("dataset", "export", "--name", "d")
    assert "Going on after" in resumed.err and not list(cell.glob("datasets/.un*"))
    set_params(other, rollout__workers=2, rollout__batch=600)
    whole = subprocess.run(arguments, cwd=other, capture_output=True, check=True)
    assert json.loads(whole.stdout)["dataset"] == resumed["dataset"] and resumed["episodes"] == 2000


def test_what_is_left_out_is_counted_and_many_errors_stop_it(cell, simgate, monkeypatch):
    monkeypatch.setattr(resumable, "FILE_EPISODES", 8)
    write_scenario(cell, "late", faults={"command_latency": {"seconds": {"uniform": [0.0, 0.14]}}})
    answer = simgate(*EXPORT, "--checkpoint", "fast", "--only-good", "--episodes", 24)
    made = Exported(answer)
    assert 0 < answer["episodes"] == 24 - answer["left_out"]["failed or had a violation"] < 24
    assert not made.episodes["violation"].any() and made.episodes["data/file_index"].max() == 2
    assert made.episodes["dataset_to_index"].to_list() == made.episodes["length"].cum_sum().to_list()
    assert made.stats["action"]["std"] == pytest.approx(made.values("action").std(axis=0), abs=1e-6)
    add_python_checkpoint(cell, "broken", "def act(seen):\n    raise KeyError('grip')\n")
    answer = simgate("dataset", "export", "--checkpoint", "fast", "--expert", "broken", "--edge", 0, "--episodes", 4)
    assert answer.status == 1 and "4 of 4 episodes ended in an error: the expert raised KeyError" in answer["error"]
    assert not list(cell.glob("datasets/.un*"))


def test_a_recipe_keeps_its_checkpoint_or_that_it_has_none(cell):
    def chosen(**keys):
        return resolve_recipe(WorkspaceFolder(cell), Recipe(task=TASK, **keys))

    assert [chosen(drive=drive).checkpoint.name for drive in (None, "expert", "checkpoint")] == ["fast"] * 3
    copy_checkpoints(cell, "robust")
    without = chosen()
    set_params(cell, candidate="robust")
    again = resolve_recipe(WorkspaceFolder(cell), without.recipe)
    assert (again.checkpoint, again.recipe.drive, again.sha256) == (None, "expert", without.sha256)
    assert chosen().checkpoint.name == "robust"


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (("--scenario", "lat"), "Did you mean 'late'?"),
        (("--name", "../up"), "no valid name"),
        (("--name", "cards"), "has another use"),
        (("--name", "mine"), "simgate did not make it"),
        (("--episodes", 0), "--episodes: found 0"),
        (("--episodes", 10**7), "--episodes: found 10000000"),
        (("--edge", 2), "--edge: found 2"),
        (("--pairs", "all", "--episodes", 3), "an even number"),
        (("--pairs", "push"), "none of the scenarios has the fault 'push'"),
        (("--images", "lidar"), "--images: found 'lidar'"),
        (("--observations", "part_po"), "Did you mean 'part_pos'?"),
        (("--expert", "nobody"), "no checkpoint and no folder"),
        (("--expert", "none", "--drive", "expert"), "Name it with --expert"),
        (("--failed", "last"), "no decision"),
        (("--real", "."), "needs --real and --real-share"),
        (("--real", ".", "--real-share", 0.9999), "--real-share: that makes 5,000,000 episodes"),
        (("--real-units", "m"), "NAME=VALUE"),
    ],
)
def test_bad_options_are_refused_and_leave_nothing(cell, simgate, options, says):
    write_files(cell, {"datasets/mine/notes.txt": "kept"})
    answer = simgate("dataset", "export", *options)
    assert (answer.status, says in answer["error"]) == (2, True), answer.json
    assert [path.name for path in cell.glob("datasets/**/*.*")] == ["notes.txt"]
