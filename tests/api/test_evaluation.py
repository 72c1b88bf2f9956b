"""`simgate.evaluate` runs a policy on a task with no workspace."""

import numpy as np
import pytest

import simgate
from tests.support.manual_pages import files_of
from tests.support.pole_team import TASK
from tests.support.sled_task import BINDING, CODE, write_sled
from tests.support.workspaces import write_files

POLE = {key: value for key, value in TASK.items() if key not in ("kind", "id")}


def balance(seen):
    return int(seen["state"] @ [0.1, 0.5, 8, 2] > 0)


def test_evaluate_takes_a_gymnasium_id_and_repeats_by_its_seed():
    faults = {"command_latency": {"seconds": {"choice": [0, 0.2]}}}
    first, again, other = (
        simgate.evaluate("CartPole-v1", balance, keys=POLE, faults=faults, episodes=10, seed=seed) for seed in (0, 0, 1)
    )
    assert first["success"].to_list() == (first["command_latency@action.seconds"] == 0).to_list()
    assert first["violation"].to_list() == (~first["success"]).to_list() and 0 < first["success"].sum() < 10
    assert first.equals(again) and not set(first["seed"]) & set(other["seed"])


def test_evaluate_takes_a_mujoco_class_with_parameters_and_a_plugin(tmp_path, monkeypatch):
    write_sled(tmp_path)
    write_files(tmp_path, {"plugins/snag.py": files_of("plugins.md")["plugins/foot_snag.py"]})
    monkeypatch.chdir(tmp_path / "tasks" / "sled")
    names = {}
    exec("if True:" + CODE, names)
    keys = {key: value for key, value in BINDING.items() if key != "entry"}

    def evaluate(**more):
        return simgate.evaluate(
            names["Sled"], lambda seen: 50 * (seen["command"] - seen["speed"]), keys=keys, episodes=2, **more
        )

    assert evaluate(parameters={"speed_m_s": 1})["lag"].to_list() == pytest.approx([0.2] * 2, abs=0.03)
    snagged = evaluate(faults={"foot_snag": {"stiffness_n_m": 900}}, plugins=tmp_path / "plugins")
    assert not snagged["success"].any() and snagged["error"].is_null().all()


def test_evaluate_takes_a_batched_task_and_a_batched_policy():
    names = {}
    exec(files_of("own-batched.md")["tasks/push/push.py"], names)
    episodes = simgate.evaluate(names["Push"], lambda seen: 10 * seen["to_go"], batched=True, episodes=4)
    assert episodes["success"].all() and episodes["peak_force_n"].min() > 0.5 * 0.3 * 9.81
    idle = simgate.evaluate("peg-insertion", lambda seen: np.zeros(3), episodes=1)
    assert idle["success"].to_list() == [False]


def test_a_policy_that_raises_is_a_crash_in_its_row():
    [episode] = simgate.evaluate("CartPole-v1", lambda seen: 1 / 0, keys=POLE, episodes=1).to_dicts()
    assert not episode["success"] and "ZeroDivisionError" in episode["crash"]


@pytest.mark.parametrize(
    ("task", "more", "said"),
    [
        ("peg-insertoin", {}, "peg-insertion"),
        ("CartPole-v1", {"keys": POLE | {"sucess": 1}}, "keys.sucess"),
        ("CartPole-v1", {"keys": POLE, "faults": {"latency": {}}}, "command_latency"),
        ("CartPole-v1", {"keys": POLE, "episodes": 0}, "episodes: found 0"),
        (3, {}, "task: found 3"),
    ],
)
def test_evaluate_names_what_is_wrong(task, more, said):
    with pytest.raises(simgate.InputError, match=said):
        simgate.evaluate(task, balance, **more)
