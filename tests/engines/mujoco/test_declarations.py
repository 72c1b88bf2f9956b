"""A few names in a task's file give its model monitors, the safety layer, stages, failure modes and an expert."""

import numpy as np
import polars as pl
import pytest

from simgate.conformance.bench import write_bench
from simgate.rollout.failure_modes import find_failure_mode_test
from simgate.rollout.loop.safety import CellRules
from simgate.workspace.settings import GateSettings
from tests.support.commands import commit
from tests.support.decisions import night
from tests.support.episodes import own_envs, play, record, specs, steady
from tests.support.pole_team import policy_files
from tests.support.sled_task import CODE, cruise_control, write_sled
from tests.support.workspaces import UNILLUSTRATED, set_params, write_files


def on_bench(workspace, policy, faults=None, cell=None, **keys):
    write_bench(workspace.root, "mujoco", **keys)
    [outcome] = play(own_envs("bench", 1, faults), policy, faults, count=1, cell=cell, detail="all")
    return outcome


def test_a_part_that_falls_off_the_robot_is_a_drop(workspace):
    off_the_deck = {"push": {"target": "part", "force_n": 2, "heading_rad": 0, "onset_s": 0.1}}
    assert [on_bench(workspace, steady(0), faults).drops for faults in ({}, off_the_deck)] == [0, 1]


def test_a_fall_is_a_violation_and_ends_the_episode_as_a_failure(workspace):
    rolled = {"push": {"target": "ball", "force_n": 5}}
    write_bench(workspace.root, "mujoco", upright="part")
    tumbled = {"push": {"target": "part", "force_n": 2, "heading_rad": 0}}
    standing, fallen = (play(own_envs("bench", 1), steady(0), faults, count=1)[0] for faults in (rolled, tumbled))
    assert (standing.falls, standing.success, standing.duration_s) == (0, True, 1)
    assert (fallen.falls, fallen.task_violations, fallen.success) == (1, 1, False) and fallen.duration_s < 0.8


def test_the_tool_is_watched_near_people_and_in_a_zone(workspace):
    reach = {"person": {"x_m": 0.42, "y_m": 0.19, "height_m": 0.3, "speed_m_s": 2}}
    cell = CellRules(keep_out=[[[-1, 1], [-1, 1], [0.2, 0.4]]])
    near = on_bench(workspace, steady(0.5), reach, cell)
    assert (near.near_misses, near.person_force_n, near.keep_out_entries) == (1, 0, 1)
    touched = on_bench(workspace, steady(0.5), {"person": reach["person"] | {"x_m": 0.3}})
    assert (touched.near_misses, touched.person_distance_m, touched.keep_out_entries) == (0, 0, 0)
    assert touched.violates(GateSettings().violation_limits)


def test_force_measures_what_the_robot_bears(workspace):
    assert on_bench(workspace, steady(0), force=True).trace["@measured.force_n"][-1] == pytest.approx(0.2 * 9.81, 0.02)


@pytest.mark.parametrize(("stop", "stops", "ends_at"), [("rest", 1, 0), ("hold", 1, 0.2), (None, 0, 1)])
def test_the_safety_layer_stops_a_robot_in_the_way_that_its_file_says(workspace, stop, stops, ends_at):
    def policy(seen):
        return np.where(seen["crate"][:, 1:2] > 0.2, 1.0, 0.2)

    faults = {
        "sensor_frozen": {"target": "angle", "onset_s": 0.08},
        "push": {"target": "crate", "force_n": 8, "heading_rad": 1.57},
    }
    outcome = on_bench(workspace, policy, faults, CellRules(stale_s=0.1), action={"stop": stop})
    assert (outcome.safety_stops, outcome.trace["@applied"][-1, 0]) == (stops, ends_at)


def test_the_safety_layer_limits_the_speed_that_an_action_asks_for(workspace):
    outcome = on_bench(
        workspace, steady(1), cell=CellRules(speed_limit_m_s=0.5), action={"moves": 0, "top_speed_m_s": 2}
    )
    assert outcome.trace["@applied"][:, 0] == pytest.approx(0.25)


def test_stages_give_partial_credit_and_a_failure_mode_is_told_by_its_limit(workspace):
    code = CODE.replace("> 0.1", "> 9") + "\n        def stage(self):\n"
    code += "            return 'moving' if self.data.qvel[0] > 0.1 else 'still'\n"
    modes = {"stall": {"measure": "lag", "above": 0.45}}
    write_sled(workspace.root, code=code, stages=["still", "moving", "there"], failure_modes=modes)
    still, moving = (play(own_envs("sled"), steady(thrust), count=1)[0] for thrust in (0, 11))
    assert (still.progress, moving.progress) == (0, pytest.approx(1 / 3))
    stall = find_failure_mode_test("stall", specs()["sled"])
    assert [stall.test(outcome, GateSettings()) for outcome in (still, moving)] == [True, False]


def test_a_fault_can_be_given_twice_and_one_less_is_a_weakening(workspace, simgate):
    write_sled(workspace.root)
    pushes = [{"force_n": 14, "heading_rad": 0, "onset_s": onset_s, "duration_s": 0.2} for onset_s in (0.04, 0.6)]
    speeds = record(own_envs("sled"), steady(0), {"push": pushes}, count=1)["true.speed"][:, 0, 0]
    assert speeds[[6, 14, 20]] == pytest.approx([0.42, 0, 0.42], abs=0.06)
    scenario = {"id": "pushed", "task": "sled"}
    write_files(workspace.root, {"scenarios/pushed.yaml": scenario | {"faults": {"push": pushes}}})
    commit(workspace.root)
    write_files(workspace.root, {"scenarios/pushed.yaml": scenario | {"faults": {"push": pushes[0]}}})
    assert simgate("scenarios", "diff").status == 10


def test_a_replay_gives_no_force_where_none_is_measured(workspace, simgate):
    write_sled(workspace.root)
    write_files(workspace.root, cruise_control("firm", 50) | {"scenarios/free.yaml": {"id": "free", "task": "sled"}})
    replayed = simgate("replay", "free:0")
    assert (replayed["success"], replayed["peak_force_n"], replayed["drops"]) == (True, None, None)


@pytest.mark.slow
def test_a_tasks_expert_labels_a_dataset(workspace, simgate):
    write_sled(workspace.root, expert="expert.py:act")
    files = {"tasks/sled/expert.py": "def act(seen):\n    return [12.5]\n", **cruise_control("firm", 100)}
    write_files(workspace.root, files | {"scenarios/free.yaml": {"id": "free", "task": "sled"}})
    exported = simgate("dataset", "export", "--name", "shown", "--episodes", 2, "--edge", 0)
    frames = pl.read_parquet(workspace.root / exported["path"] / "data" / "**" / "*.parquet")
    assert set(frames["action"].explode()) == {12.5}


@pytest.mark.slow
def test_a_task_that_declares_everything_gets_a_verdict_and_a_report(workspace, open_page):
    write_bench(workspace.root, "mujoco", upright="part", avoid="crate", force=True)
    faults = {
        "push": [{"target": "part", "force_n": 2, "heading_rad": 0}, {"target": "part", "force_n": 0.1}],
        "walker": {"x_m": 1},
    }
    scenario = {"id": "busy", "task": "bench", "faults": faults, "parameters": {"ball_x_m": {"uniform": [-2, -1.5]}}}
    scenario["accept"] = {"metrics": {"true_angle": {"at_least": -1}}}
    write_files(workspace.root, policy_files("still", "def act(seen):\n    return [0]\n", "bench", "angle"))
    write_files(workspace.root, {"scenarios/busy.yaml": scenario})
    set_params(workspace.root, suite__episodes=16, gate__probes__episodes=2, **UNILLUSTRATED)
    assert night(workspace.root, "still").decision.verdict == "hold"
    said = open_page(workspace.results.report.read_text()).inner_text("#scenarios")
    assert all(meaning in said for meaning in ("a fall", "a drop", "keep-out zone", "on a person"))


@pytest.mark.slow
def test_a_video_shows_a_models_added_props(workspace, simgate, opengl):
    write_bench(workspace.root, "mujoco")
    scenario = {"id": "busy", "task": "bench", "faults": {"walker": {"x_m": 1}, "obstacle": {"height_m": 0.2}}}
    write_files(workspace.root, policy_files("still", "def act(seen):\n    return [0]\n", "bench", "angle"))
    write_files(workspace.root, {"scenarios/busy.yaml": scenario})
    assert (workspace.root / simgate("replay", "busy:0")["video"]).stat().st_size > 3000
