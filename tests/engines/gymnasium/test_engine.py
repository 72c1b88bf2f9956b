"""A team's Gymnasium environment runs from its files alone."""

import os
import subprocess
import sys

import numpy as np
import pytest

from simgate.scenarios.suite import Suite
from tests.support.commands import commit
from tests.support.episodes import own_envs, play, record, steady
from tests.support.walk_task import WALK, gym_task
from tests.support.workspaces import set_params, write_files


def test_a_gymnasium_episode_is_judged_by_its_files_rules(workspace):
    gym_task(workspace)
    envs = own_envs("walk")
    found = [play(envs, steady(step), count=1)[0] for step in (0, 1, 2)]
    assert [(one.success, one.task_violations, one.duration_s) for one in found] == [
        (False, 0, 0.8),
        (True, 0, 0.8),
        (True, 1, 0.8),
    ]
    assert "OverflowError: off the map (our_walk.py, line" in play(envs, steady(-2), count=1)[0].error
    assert "none of the task's choices" in play(envs, steady(0.5), count=1)[0].error
    late = record(envs, steady(2), {"command_latency": {"seconds": 0.15}}, 0.4)
    assert late["@applied"][:, 0, 0].tolist() == [0, 0, 2, 2]


def test_an_observation_may_have_any_name(workspace, simgate):
    gym_task(workspace, success="alive")
    names = '"x": self.x.copy(), **{key: self.x + 1 for key in ("state", "goal", "events", "action", "force_n")},'
    write_files(workspace.root, {"our_walk.py": WALK.replace('"x": self.x.copy(),', names)})
    manifest = {"task": "walk", "kind": "python", "entry": "p.py:act", "observations": ["state", "goal", "seen_action"]}
    write_files(workspace.root, {"checkpoints/p/manifest.yaml": manifest})
    again = simgate("replay", "a:0")
    assert again["success"] and (workspace.root / again["plots"]).is_file()


def test_an_episode_that_is_truncated_before_its_limit_is_not_alive(workspace):
    gym_task(workspace, success="alive", violation="cut_short", id="Bounded-v0", **{"import": "bounded"})
    source = WALK.replace("1.45, False,", "1.45, self.x[0] < -0.25,").replace("Walk-v0", "Bounded-v0")
    write_files(
        workspace.root,
        {
            "bounded.py": source.replace("Dict(x=", "Dict(a=spaces.Box(0, 1), x=").replace(
                "copy(),", 'copy(), "a": [0],'
            )
        },
    )
    envs = own_envs("walk")
    found = [play(envs, steady(step), count=1)[0] for step in (0, -1)]
    assert [(one.success, one.task_violations, one.duration_s) for one in found] == [(True, 0, 0.8), (False, 1, 0.3)]
    assert list(envs.spec.observations) == ["a", "x"]


def test_success_can_end_an_episode_and_a_key_that_never_comes_is_no_clean_record(workspace):
    gym_task(workspace, success_for_s=0.2)
    assert play(own_envs("walk"), steady(1), count=1)[0].duration_s == 0.6
    gym_task(workspace, violation="info.cots")
    assert "never gave info.cots" in play(own_envs("walk"), steady(1), count=1)[0].error


def test_faults_reach_the_images_of_a_gymnasium_environment(workspace):
    gym_task(workspace)
    faults = {"dim_light": {"light_share": 0.25}, "observation_latency": {"target": "pixels", "seconds": 0.2}}
    clear, spoiled = (record(own_envs("walk", looks=True), steady(1), one, 0.5)["pixels"][:, 0] for one in ({}, faults))
    assert clear[:, 0, 0, 0].tolist() == [100, 105, 110, 115, 120] and spoiled.shape == clear.shape
    assert spoiled[:, 5, 9, 2] == pytest.approx(np.array([100, 100, 100, 105, 110]) * 0.25 ** (1 / 2.2), abs=0.6)


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"violation": None}, "say what a violation is"),
        ({"kind": "gym"}, "walk.yaml:1: kind"),
        ({"import": "our_wlak"}, "our_wlak does not import"),
        ({"success": "y"}, "there is no signal 'y'"),
        ({"success": {"signal": "x", "above": 1}}, "`within` or `beyond`"),
        ({"success": "alive", "success_for_s": 0}, "success is true from the start"),
        ({"observations": {"a": 1, "b": 2}}, "add up to 3, and the task gives 2"),
    ],
)
def test_a_task_file_that_cannot_work_is_refused(workspace, simgate, keys, says):
    gym_task(workspace, **keys)
    answer = simgate("tasks", "walk")
    assert answer.status == 2 and says in answer["error"]


def test_an_edit_to_the_environments_module_reruns_its_episodes_and_is_a_weakening(workspace, simgate):
    gym_task(workspace)
    first = simgate("rollout", "--episodes", 6, "--workers", 1)
    assert (first["successes"], first["repeats"], first["engine"]) == (6, "exact", "gymnasium")
    assert simgate("rollout", "--episodes", 6, "--workers", 2, "--batch", 2, "--no-cache")["digest"] == first["digest"]
    commit(workspace.root)
    write_files(workspace.root, {"our_walk.py": WALK + "    # A remark.\n"})
    assert simgate("scenarios", "diff")["weakened"] == []
    write_files(workspace.root, {"our_walk.py": WALK.replace("0.1 * action", "0.01 * action")})
    assert simgate("rollout", "--episodes", 6, "--workers", 1)["successes"] == 0
    assert [change["kind"] for change in simgate("scenarios", "diff")["weakened"]] == ["task"]
    write_files(
        workspace.root, {"scenarios/a.yaml": {"id": "a", "task": "walk", "faults": {"payload": {"mass_kg": 1}}}}
    )
    assert "cannot apply this fault" in simgate("scenarios", "check")["error"]


def test_a_stored_suite_opens_after_its_task_has_gone(workspace, simgate):
    from simgate.evidence.current import current_suite

    gym_task(workspace)
    write_files(
        workspace.root, {"scenarios/a.yaml": {"id": "a", "task": "walk", "faults": {"sensor_noise": {"std": 1}}}}
    )
    suite = current_suite(workspace.find())
    suite.write(workspace.root / "suite.json")
    commit(workspace.root)
    for name in ("tasks/walk.yaml", "scenarios/a.yaml"):
        (workspace.root / name).unlink()
    assert [change["text"] for change in simgate("scenarios", "diff")["weakened"]] == ["the scenario a is removed"]
    assert Suite.read(workspace.root / "suite.json") == suite


def test_rollouts_run_in_an_interpreter_that_has_only_the_workers_packages(workspace, simgate, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "theirs"], check=True)
    [theirs], ours = (tmp_path / "theirs").glob("lib/*/site-packages"), type(tmp_path)(np.__file__).parents[1]
    for name in ("numpy", "gymnasium", "cloudpickle", "farama_notifications", "typing_extensions"):
        for path in ours.glob(f"{name}*"):
            (theirs / path.name).symlink_to(path)
    write_files(tmp_path, {"python.sh": f'#!/bin/sh\necho Setting up\n{tmp_path}/theirs/bin/python "$@"\n'})
    os.chmod(tmp_path / "python.sh", 0o755)  # noqa: PTH101
    gym_task(
        workspace,
        "import importlib.util\n\ndef act(seen):\n    return 0 if importlib.util.find_spec('polars') else 1\n",
    )
    set_params(workspace.root, rollout__python=str(tmp_path / "python.sh"))
    assert simgate("rollout", "--episodes", 2, "--workers", 1)["successes"] == 2
    set_params(workspace.root, rollout__python="no/such/python")
    assert "rollout.python" in simgate("rollout")["error"]
