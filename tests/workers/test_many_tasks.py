"""A further task costs no further process, and tasks that share a worker cannot change each other unnoticed."""

import os
import pkgutil
import shutil
import time
from dataclasses import replace

import polars as pl
import psutil
import pytest

from simgate.commands.rollout import rollout
from simgate.commands.scenarios import list_scenarios
from simgate.errors import InputError
from simgate.evidence.tracking import MlflowTracking
from simgate.gate.checks.repeats import RepeatSamples
from simgate.policies.checkpoints import read_checkpoints
from simgate.policies.lineup import Lineup, Lineups
from simgate.rollout.lanes import task_lanes
from simgate.rollout.loop.safety import CellRules
from simgate.rollout.runner import EpisodeRequest, roll_out
from simgate.rollout.runtime import find_runtimes
from simgate.scenarios.library import load_library
from simgate.system import hashing, interpreter
from simgate.system.invocation import Invocation
from simgate.tasks.registry import TaskRegistry
from simgate.workers import open_scenes
from simgate.workers.shard import Shard
from simgate.workspace.folder import WorkspaceFolder
from tests.support.commands import column
from tests.support.decisions import night
from tests.support.pole_family import BALANCE, write_poles
from tests.support.workspaces import UNILLUSTRATED, set_params, write_files

NAMES = [f"pole-{number}" for number in range(6)]
MEMBERS = [f"{name}: {{time_limit_s: 0.{number + 1}}}" for number, name in enumerate(NAMES)]


@pytest.fixture
def started(monkeypatch):
    """Return the list of the modules that interpreters are started for."""
    modules = []
    start = interpreter.ChildProcess.__init__

    def counting_start(self, python, module, log):
        modules.append(module.rpartition(".")[2])
        start(self, python, module, log)

    monkeypatch.setattr(interpreter.ChildProcess, "__init__", counting_start)
    return modules


def write_checkpoint(root, tasks, source=BALANCE):
    observations = ["cart", "cart_speed", "angle", "angle_speed"]
    manifest = {"kind": "python", "entry": "policy.py:act", "observations": observations, "tasks": tasks}
    files = {"checkpoints/balance/policy.py": source, "checkpoints/balance/manifest.yaml": manifest}
    write_files(root, files | {"scenarios/all.yaml": {"id": "all", "task": "poles", "episodes": 4}})


def run_stages(root, *names):
    with Invocation("balance").applied():
        for name in names:
            pkgutil.resolve_name(f"simgate.stages.{name}:run")(WorkspaceFolder(root))


def test_six_tasks_are_described_by_one_process_and_run_by_one_worker(workspace, simgate, started):
    write_poles(workspace.root, *MEMBERS)
    write_checkpoint(workspace.root, NAMES, f"print('loading the policy')\n{BALANCE}")
    assert simgate("rollout")["successes"] == 24
    assert started == ["describe_many", "worker"]
    assert workspace.log("rollout").read_text().count("loading the policy") == 1
    assert column(simgate("tasks", "poles")["tasks"], "time_limit_s") == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]


def test_tasks_that_run_side_by_side_are_opened_once_and_give_the_same_episodes(workspace, simgate):
    write_poles(workspace.root, *MEMBERS)
    write_checkpoint(workspace.root, NAMES)
    side_by_side = simgate("rollout", "--workers", 2, "--no-cache")
    assert workspace.log("rollout").read_text().count("built a scene") == len(NAMES)
    assert side_by_side["digest"] == simgate("rollout", "--workers", 1)["digest"]


def test_an_error_in_one_lane_ends_the_workers_of_the_others_at_once(workspace):
    write_poles(workspace.root, *MEMBERS)
    hanging = f"import pathlib, time\ndef act(_):\n    pathlib.Path({str(workspace.root)!r}, 'acting').touch()\n"
    write_checkpoint(workspace.root, NAMES, hanging + "    time.sleep(600)\n")
    [checkpoint] = read_checkpoints(workspace)
    runtimes = find_runtimes(workspace, NAMES)
    settings = workspace.settings.rollout.model_copy(update={"workers": 2})
    children_before = psutil.Process().children()
    begun = []

    def run(task):
        begun.append(task)
        if task == NAMES[0]:
            request = EpisodeRequest(checkpoint.for_task(task), load_library(workspace)[0], "family", 1)
            roll_out(workspace, [request], runtimes[task], settings)
        while not (workspace.root / "acting").exists():
            time.sleep(0.02)
        raise InputError("The second task is broken.")

    with pytest.raises(InputError, match="second task"), task_lanes(workspace, runtimes, [], settings) as for_each:
        for_each(run, NAMES)
    assert sorted(begun) == NAMES[:2]
    assert psutil.Process().children() == children_before


@pytest.mark.slow
def test_the_gate_gets_the_same_episodes_from_lanes(workspace):
    write_poles(workspace.root, *MEMBERS)
    write_checkpoint(workspace.root, NAMES)
    tables = []
    for workers in (2, 1):
        set_params(workspace.root, rollout__workers=workers, suite__episode_budget=1000, gate__probes__episodes=2)
        shutil.rmtree(workspace.episodes, ignore_errors=True)
        run_stages(workspace.root, "prepare", "ingest", "identify", "scenarios", "rollout")
        tables.append(pl.read_parquet([workspace.results.episodes, workspace.results.idle]))
        if workers == 2:
            assert workspace.log("rollout").read_text().count("built a scene") < 2 * len(NAMES)
    assert tables[0].equals(tables[1])


def test_the_output_of_many_tasks_has_a_row_for_each_task_and_one_for_each_scenario(workspace):
    write_poles(workspace.root, *MEMBERS)
    write_checkpoint(workspace.root, NAMES)
    write_files(workspace.root, {"scenarios/some.yaml": {"id": "some", "task": NAMES[:2], "episodes": 2}})
    rows = [" ".join(line.split()) for line in rollout(workspace).lines]
    assert rows[:2] == ["task all violations one to replay", "pole-0 4 of 4 0"]
    assert "all tasks 24 of 24 0" in rows
    assert any(row.startswith("some.pole-1 2 of 2") for row in rows)
    assert [line.split("  ")[0] for line in list_scenarios(workspace).lines][1:] == ["all (6 tasks)", "some (2 tasks)"]


def test_a_task_is_described_alike_alone_and_beside_others_even_if_one_of_those_is_broken(workspace):
    dying = "import gymnasium, os\ngymnasium.register('Dying-v0', lambda: os._exit(3))\n"
    members = ("lazy: {id: 'lazy_module:CartPole-v1'}", "dying: {import: dying, id: Dying-v0}", "plain:")
    write_poles(workspace.root, *members)
    write_files(workspace.root, {"tasks/lazy_module.py": "", "tasks/dying.py": dying})
    together = TaskRegistry(workspace)
    together.open_all(["lazy", "dying", "plain"])
    assert [together[name].is_described for name in ("lazy", "dying", "plain")] == [True, False, True]
    assert "tasks/lazy_module.py" in together["lazy"].description.rules

    shutil.rmtree(workspace.state / "tasks")
    assert TaskRegistry(workspace)["plain"].description == together["plain"].description


@pytest.mark.slow
def test_a_task_that_leaves_something_behind_for_the_next_is_caught_by_the_repeats(workspace):
    leaky = """
        import gymnasium
        from gymnasium.envs.classic_control import CartPoleEnv

        class Leaky(CartPoleEnv):
            shared_gravity = 9.8

            def __init__(self, gravity=None):
                super().__init__()
                Leaky.shared_gravity = gravity or Leaky.shared_gravity
                self.gravity = Leaky.shared_gravity

        gymnasium.register("Leaky-v0", Leaky)
    """
    members = ["a-moon: {id: Leaky-v0, arguments: {gravity: 1.6}}", "b-earth: {id: Leaky-v0}", "c-plain:"]
    write_poles(workspace.root, *members, shared="import: leaky\n")
    write_files(workspace.root, {"tasks/leaky.py": leaky})
    write_checkpoint(workspace.root, ["a-moon", "b-earth", "c-plain"])
    set_params(workspace.root, gate__probes__episodes=0)
    run_stages(workspace.root, "prepare", "ingest", "identify", "scenarios", "rollout", "repeat")
    results = column(RepeatSamples.read(workspace.results.repeats).model_dump()["samples"], "result")
    assert results == ["exact", "differs", "exact"]


@pytest.mark.slow
def test_a_whole_run_starts_two_workers_and_gives_mlflow_one_copy_of_the_checkpoint(workspace, started):
    write_poles(workspace.root, *MEMBERS[:3])
    write_checkpoint(workspace.root, NAMES[:3])
    set_params(workspace.root, gate__probes__episodes=2, **UNILLUSTRATED)
    night(workspace.root, "balance")
    assert started == ["describe_many", "worker", "worker"]
    with MlflowTracking(workspace).client() as client:
        versions = client.search_model_versions()
    assert len(versions) == 3
    assert len({version.source for version in versions}) == 1


def test_a_stored_lineup_grows_in_step_with_the_tasks_and_reads_back_the_same(workspace):
    write_poles(workspace.root, *(f"task-{number}:" for number in range(20)))

    def stored_bytes(task_count):
        write_checkpoint(workspace.root, [f"task-{number}" for number in range(task_count)])
        [whole] = read_checkpoints(workspace)
        copies = [whole.for_task(task) for task in whole.tasks]
        by_task = [Lineup(candidate=copy, baseline=copy, checkpoints=(copy,)) for copy in copies]
        lineups = Lineups(tasks=by_task, checkpoints=(whole,))
        lineups.write(workspace.root / "lineup.json")
        assert Lineups.read(workspace.root / "lineup.json") == lineups
        return (workspace.root / "lineup.json").stat().st_size

    assert stored_bytes(20) < 2.1 * stored_bytes(10)


def test_a_worker_keeps_tasks_open_until_its_memory_has_grown(workspace, monkeypatch, capsys):
    write_poles(workspace.root, *MEMBERS)
    tasks = TaskRegistry(workspace)
    shard = Shard(tasks[NAMES[0]].source, (), "gymnasium", 16, [], [], CellRules())

    def scenes_built_in_a_second_round(bytes_per_scene):
        scenes = open_scenes.OpenScenes()
        peak = [0]

        def peak_memory_bytes():
            peak[0] = max(peak[0], len(scenes._scenes) * bytes_per_scene)
            return peak[0]

        monkeypatch.setattr(open_scenes, "_peak_memory_bytes", peak_memory_bytes)
        for episode_count in (3, 12):
            capsys.readouterr()
            for name in NAMES:
                assert scenes.env_for(replace(shard, task=tasks[name].source), (), episode_count).spec.name == name
        scenes.close()
        return capsys.readouterr().out.count("built a scene")

    assert scenes_built_in_a_second_round(1) == 0
    assert scenes_built_in_a_second_round(open_scenes.MAX_GROWTH_BYTES * 0.6) == 3


def test_a_file_is_hashed_again_after_an_edit_that_keeps_its_size_and_its_time(tmp_path, monkeypatch):
    path = tmp_path / "weights"
    path.write_bytes(b"old")
    before = path.stat()
    monkeypatch.setattr(hashing, "_TIMESTAMP_STEP_NS", 20_000_000)
    time.sleep(0.03)
    assert hashing.hash_file_once(path) == hashing.hash_bytes(b"old")
    path.write_bytes(b"new")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    time.sleep(0.03)
    assert hashing.hash_file_once(path) == hashing.hash_bytes(b"new")
