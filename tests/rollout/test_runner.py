"""A rollout reuses its workers between interim analyses, and stores the trajectories that are worth it."""

import os
from dataclasses import replace

import numpy as np
import polars as pl
import psutil
import pytest

from simgate.engines import catalogue as engines
from simgate.errors import SimgateError
from simgate.gate.rates import with_violations
from simgate.policies.checkpoints import read_checkpoint
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.loop import traces
from simgate.rollout.runner import EpisodeRequest, join_results, roll_out
from simgate.rollout.runtime import Runtime, find_runtime
from simgate.rollout.table import OUTCOMES, digest_episodes
from simgate.rollout.trajectories import TrajectoryStore
from simgate.scenarios.draws import draw_episodes
from simgate.workers.pool import shared_workers
from tests.support.episodes import scenario
from tests.support.workspaces import copy_checkpoints, set_params, write_scenario

LATE = {"command_latency": {"seconds": {"uniform": [0.0, 0.14]}}}


@pytest.fixture
def fast(workspace):
    copy_checkpoints(workspace.root, "fast")
    write_scenario(workspace.root, "late", faults=LATE)
    return read_checkpoint(workspace.checkpoints / "fast", workspace)


@pytest.mark.parametrize(("scenes", "builds"), [(2, 2), (1, 4)])
def test_a_scene_that_is_slow_to_build_is_built_once_for_all_looks(workspace, fast, monkeypatch, scenes, builds):
    runtime = find_runtime(workspace, fast.task)
    monkeypatch.setitem(engines.ENGINES, "mujoco", replace(engines.ENGINES["mujoco"], gpu_batch=4))
    settings = workspace.settings.rollout.model_copy(update={"scenes": scenes, "workers": 1})
    both = scenario(LATE, time_limit_s=1), scenario({"part_shape": {"shape": "cylinder"}}, "round", time_limit_s=1)

    def look(first, count):
        orders = [EpisodeRequest(fast, one, "test", count, first) for one in both]
        return roll_out(workspace, orders, runtime, settings, use_store=False).episodes

    with shared_workers():
        looks = pl.concat([look(0, 4), look(4, 6)])
    assert workspace.log("rollout").read_text().count("built a scene") == builds
    assert digest_episodes(looks) == digest_episodes(look(0, 6))


def test_a_worker_that_died_while_it_waited_costs_no_episode(workspace, fast):
    runtime, orders = find_runtime(workspace, fast.task), [EpisodeRequest(fast, scenario(time_limit_s=0.5), "test", 2)]
    settings = workspace.settings.rollout.model_copy(update={"retries": 0, "workers": 1})
    with shared_workers():
        first = roll_out(workspace, orders, runtime, settings, use_store=False).episodes
        [worker] = (one for one in psutil.Process().children() if "simgate.workers.worker" in one.cmdline())
        worker.kill()
        os.waitid(os.P_PID, worker.pid, os.WEXITED | os.WNOWAIT)
        assert digest_episodes(
            roll_out(workspace, orders, runtime, settings, use_store=False).episodes
        ) == digest_episodes(first)


def test_a_merge_with_a_shard_missing_or_twice_is_an_error():
    planned, shard = pl.DataFrame({"key": ["a", "b", "c"]}), OUTCOMES.of([{"key": "a", "success": True}])
    assert join_results(planned, [shard], {"b": "lost", "c": "lost"})["error"].to_list() == [None, "lost", "lost"]
    with pytest.raises(SimgateError, match="A shard is missing: 1 episode "):
        join_results(planned, [shard], {"b": "lost"})
    with pytest.raises(SimgateError, match="twice"):
        join_results(planned, [shard, shard], {"b": "lost", "c": "lost"})


def test_trajectories_are_kept_for_what_went_wrong_and_a_sample(workspace, fast, simgate):
    set_params(workspace.root, rollout__trajectory_sample=0.25)
    simgate("rollout", "--episodes", 100, "--workers", 1, "--batch", 16)
    store, gate = TrajectoryStore(workspace.trajectories), workspace.settings.gate
    table = with_violations(pl.read_parquet(workspace.last_rollout), gate)
    kept = [store.get(*names) for names in table.select("key", "final_state").rows()]
    has = np.array([one is not None for one in kept])
    wrong = (table["violation"] | ~table["success"]).to_numpy()
    assert 10 < wrong.sum() < 80 and has[wrong].all() and 0.08 < has[~wrong].mean() < 0.45

    last = int(np.flatnonzero(has)[-1])  # Its slot had other episodes before it.
    wanted = [Episode(fast, draw_episodes(scenario(LATE), fast.sha256, 100)[last])]
    [(_, whole)] = dispatch_episodes(
        wanted, find_runtime(workspace, fast.task), workspace.settings.rollout, workspace, "all"
    )
    assert kept[last].keys() == whole.trace.keys()
    for name, values in whole.trace.items():
        np.testing.assert_array_equal(kept[last][name], values.astype(np.float32))


@pytest.mark.slow
def test_an_episode_that_may_not_repeat_is_shown_as_it_ran(workspace, fast, simgate, monkeypatch):
    key = simgate("rollout", "--episodes", 8)["scenarios"][0]["to_replay"][0]
    exact = simgate("replay", key)
    monkeypatch.setattr(Runtime, "repeats_with", lambda *_: "statistical")
    kept = simgate("replay", key)
    assert (exact["kept"], kept["kept"], simgate("replay", key, "--again")["kept"]) == (False, True, False)
    assert (kept["violations"], kept["final_state"]) == (exact["violations"], exact["final_state"])


def test_the_oldest_trajectories_go_first_and_a_torn_one_is_absent(tmp_path):
    store, packed = TrajectoryStore(tmp_path), traces.pack({"x": np.ones((50, 3))})
    for age, key in enumerate(("aa", "bb", "cc")):
        store.add(key, "0", packed[:-1] if key == "cc" else packed)
        os.utime(store.path(key, "0"), (age, age))
    store.trim(2.5 * len(packed))
    assert [store.get(key, "0") is not None for key in ("aa", "bb", "cc")] == [False, True, False]


@pytest.mark.parametrize("address", ["head", "auto", "http://head:8265", "head:70000"])
def test_a_cluster_is_named_by_its_host_and_port(workspace, fast, simgate, address):
    set_params(workspace.root, rollout__ray=address)
    answer = simgate("rollout")
    assert answer.status == 2 and "rollout.ray" in answer["error"] and "ray://HOST:10001" in answer["error"]
