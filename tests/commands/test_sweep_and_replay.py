"""`simgate sweep` finds a policy's breaking point, and `simgate replay` shows one episode."""

import shutil
from pathlib import Path

import av
import pytest

from tests.support.commands import command
from tests.support.paths import EXAMPLE
from tests.support.workspaces import copy_checkpoints, set_params, write_scenario


@pytest.fixture
def root(workspace):
    copy_checkpoints(workspace.root, "fast")
    write_scenario(workspace.root, "late", faults={"command_latency": {"seconds": {"uniform": [0.11, 0.14]}}})
    return workspace.root


def test_a_sweep_finds_the_breaking_point(root, simgate):
    answer = simgate("sweep", "command_latency.seconds=0:0.12", "--steps", 4, "--episodes", 20, "--safe")
    broke = answer["breaking_point"]
    assert 0.04 <= broke["holds_at"] < broke["value"] < broke["broken_at"] <= 0.12
    assert Path(answer["plot"]).read_bytes().startswith(b"\x89PNG")


def test_a_map_runs_from_mild_to_harsh_on_both_axes(root, simgate):
    answer = simgate(
        "sweep",
        "friction.coefficient=0.1:0.8",
        "payload.mass_kg=0.2:2",
        "--steps",
        2,
        "--episodes",
        3,
        "--plot",
        "map.svg",
    )
    successes = {tuple(point["at"]): point["success"]["events"] for point in answer["points"]}
    assert (next(iter(successes)), successes[0.8, 0.2], successes[0.1, 2]) == ((0.8, 0.2), 3, 0)
    assert "<svg" in (root / "map.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["sweep", "paylod.mass_kg"], "Did you mean 'payload'"),
        (["sweep", "payload.mass_kg=-1:2"], "-1 is outside"),
        (["sweep", "payload.mass_kg=2"], "a range of two numbers"),
        (["sweep", "sensor_dropout.share=0:1"], "needs `seconds`"),
        (["sweep", "glare.strength=0:1"], "reaches nothing that fast uses"),
        (["replay", "late"], "as in nominal:0"),
        (["replay", "abcdef12"], "No decision, nor the last rollout"),
        (["replay", "late:0", "--off", "payload"], "It has: command_latency@action"),
    ],
)
def test_bad_input_names_its_cause(root, simgate, arguments, complaint):
    answer = simgate(*arguments)
    assert answer.status == 2 and complaint in answer["error"]


@pytest.mark.slow
def test_a_replay_repeats_an_episode_and_shows_what_a_fault_did(root, simgate, opengl):
    key = simgate("rollout", "--episodes", 2)["scenarios"][0]["to_replay"][0]
    same = simgate("replay", key)
    assert same["as_recorded"] is True and same["violations"]["contacts"] > 0
    frames = [frame.to_ndarray(format="rgb24") for frame in av.open(same["video"]).decode()]
    assert len(frames) == round(same["duration_s"] / 0.05) + 1 and (frames[0] != frames[-1]).mean() > 0.05
    other = simgate("replay", key, "--off", "command_latency", "--set", "payload.mass_kg=0.3")
    assert (other["seed"], other["violations"], other["as_recorded"]) == (same["seed"], {}, None)


@pytest.mark.slow
def test_without_opengl_a_replay_still_plots_and_a_policy_that_looks_is_told_what_to_install(root):
    answer = command(root, "replay", "late:0", MUJOCO_GL="disable")
    assert (answer.status, answer["video"], Path(answer["plots"]).is_file()) == (0, None, True)
    shutil.copytree(EXAMPLE / "vision" / "by-sight", root / "checkpoints" / "by-sight")
    answer = command(root, "rollout", "--checkpoint", "by-sight", "--episodes", 1, MUJOCO_GL="disable")
    assert answer.status == 2 and "apt-get install libosmesa6" in answer["error"]


def test_the_cells_rules_reach_the_workers_and_the_episode_store(root, simgate):
    assert simgate("rollout", "--episodes", 2)["scenarios"][0]["surroundings"] is None
    set_params(
        root,
        cell__keep_out={"over-the-bin": {"y_m": [0.1, 1]}},
        cell__safety_layer={"enabled": True, "force_limit_n": 50},
    )
    answer = simgate("rollout", "--episodes", 2)
    assert (answer["ran"], answer["scenarios"][0]["surroundings"]["safety_stops"]) == (2, 2)
