"""The shipped bindings of public benchmarks. The tests marked `manual` install the real packages."""

import ast
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from ruamel.yaml import YAML

from simgate.policies.checkpoints import read_checkpoints
from simgate.rollout.dispatch import dispatch_episodes
from simgate.rollout.episode import Episode
from simgate.rollout.loop.traces import STATE
from simgate.rollout.runtime import find_runtime
from simgate.scenarios.draws import draw_episode
from simgate.scenarios.library import load_library
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.scaffold import BENCHMARKS
from tests.support.workspaces import write_files

TASK_COUNTS = {"metaworld": 50, "gymnasium-robotics": 12, "robosuite": 5, "pusht": 1, "aloha": 2}
PERIODS_S = {
    "metaworld": {0.0125},
    "gymnasium-robotics": {0.04, 0.01},
    "robosuite": {0.05},
    "aloha": {0.02},
    "pusht": {0.1},
}
SWAY = """
    import numpy as np

    class Sway:
        step = 0

        def __call__(self, observations):
            self.step += 1
            rest = np.array({rest})
            return rest + {reach} * np.sin(0.3 * self.step + 2 * np.arange(len(rest)))
"""


@pytest.fixture
def init(simgate, tmp_path, monkeypatch):
    """Make a benchmark's workspace, with only some of its tasks if they are named, and enter it."""

    def make_workspace(benchmark, only=()):
        root = tmp_path / benchmark
        assert simgate("init", root, "--example", benchmark).status == 0
        monkeypatch.chdir(root)
        if only:
            keep_only(root, only)
        return WorkspaceFolder(root)

    return make_workspace


def keep_only(root, tasks):
    yaml = YAML()
    for path in (root / "tasks/metaworld/task.yaml", root / "checkpoints/experts/manifest.yaml"):
        keys = yaml.load(path)
        is_binding = path.name == "task.yaml"
        keys["tasks"] = {task: keys["tasks"][task] if is_binding else None for task in tasks}
        yaml.dump(keys, path)
    slippery = yaml.load(root / "scenarios/slippery.yaml")
    slippery["task"] = "metaworld"
    yaml.dump(slippery, root / "scenarios/slippery.yaml")


def bound_tasks(workspace, benchmark):
    tasks = tasks_of(workspace)
    return {name: tasks[name] for name in tasks.select([benchmark])}


def checkpoint_for(workspace, task):
    """Return the shipped checkpoint that does the task, or else one that sways about the action of rest."""
    for checkpoint in read_checkpoints(workspace):
        if task in checkpoint.tasks:
            return checkpoint.for_task(task)
    spec = tasks_of(workspace)[task].spec
    source = SWAY.format(rest=list(spec.actions.rest), reach=150 if task == "pusht" else 0.2)
    manifest = {"task": task, "kind": "python", "entry": "sway.py:Sway", "observations": list(spec.observations)}
    write_files(workspace.root, {f"checkpoints/{task}/sway.py": source, f"checkpoints/{task}/manifest.yaml": manifest})
    return checkpoint_for(workspace, task)


def run_in_one_slot(workspace, checkpoint, draws):
    """Return the traced outcomes of the draws, which one environment runs in this order."""
    settings = workspace.settings.rollout.model_copy(update={"workers": 1, "batch": 1, "retries": 0})
    episodes = [Episode(checkpoint, draw) for draw in draws]
    runtime = find_runtime(workspace, checkpoint.task)
    results = dict(dispatch_episodes(episodes, runtime, settings, workspace, recording="all"))
    assert not [result.error for result in results.values() if hasattr(result, "error")]
    return [results[index] for index in range(len(draws))]


def largest_difference(first, second):
    ticks = min(len(first.trace[STATE]), len(second.trace[STATE]))
    return np.abs(first.trace[STATE][:ticks, :-1] - second.trace[STATE][:ticks, :-1]).max()


def check_faults_act_and_leave_no_trace(workspace, benchmark):
    """Run one seed of each task with no fault, under each scenario's faults, and with no fault again."""
    scenarios = load_library(workspace)
    for name, task in bound_tasks(workspace, benchmark).items():
        assert (task.description.exact, task.description.notes) == (True, []), name
        faulty = [scenario for scenario in scenarios if scenario.task == name and scenario.fault_specs]
        assert faulty, name
        plain = replace(draw_episode([], seed=1), time_limit_s=min(task.spec.time_limit_s, 2.0))
        if benchmark == "metaworld" or name in ("robosuite-lift", "pusht"):
            plain = replace(plain, time_limit_s=None)
        draws = [draw_episode(scenario.fault_specs, 1, plain.time_limit_s) for scenario in faulty]
        checkpoint = checkpoint_for(workspace, name)
        first, *under_faults, _, last = run_in_one_slot(
            workspace, checkpoint, [plain, *draws, replace(plain, seed=2), plain]
        )
        assert last.final_state == first.final_state, name
        least_difference = 1e-8 if checkpoint.name == name else 1e-4  # A sway may never touch the object.
        for scenario, outcome in zip(faulty, under_faults, strict=True):
            assert largest_difference(first, outcome) > least_difference, scenario.id


@pytest.mark.parametrize("benchmark", BENCHMARKS)
def test_one_command_makes_a_benchmarks_workspace(init, benchmark):
    workspace = init(benchmark)
    tasks = bound_tasks(workspace, benchmark)
    assert len(tasks) == TASK_COUNTS[benchmark]
    assert len({str(task.binding.instruction) for task in tasks.values()}) == len(tasks)
    assert all(task.binding.requirements for task in tasks.values())
    if len(tasks) > 1:
        assert all(workspace.settings.gate.family_of(name) for name in tasks)
    assert "# The checkpoint to gate." in (workspace.root / "params.yaml").read_text()


def test_a_benchmark_overwrites_no_tasks(simgate, tmp_path):
    write_files(tmp_path, {"tasks/pusht/task.yaml": "ours"})
    assert "already holds tasks" in simgate("init", tmp_path, "--example", "pusht")["error"]
    assert (tmp_path / "tasks/pusht/task.yaml").read_text() == "ours"


def test_the_experts_of_metaworld_know_each_task_by_its_instruction(init):
    workspace = init("metaworld")
    source = ast.parse((workspace.root / "checkpoints/experts/experts.py").read_text())
    [table] = [node.value for node in source.body if isinstance(node, ast.Assign) and node.targets[0].id == "TASKS"]
    tasks = bound_tasks(workspace, "metaworld")
    bindings = [task.binding for task in tasks.values()]
    assert ast.literal_eval(table) == {binding.instruction[0]: binding.arguments["name"] for binding in bindings}
    assert read_checkpoints(workspace)[0].tasks == sorted(tasks)


@pytest.mark.manual
def test_metaworld_agrees_with_a_plain_script_and_a_broken_copy_fails_its_one_task(init, simgate):
    import metaworld as comparison  # benchmarks/metaworld.py

    workspace = init("metaworld", only=["metaworld-basketball", "metaworld-drawer-open"])
    check_faults_act_and_leave_no_trace(workspace, "metaworld")
    assert {task.spec.period_s for task in bound_tasks(workspace, "metaworld").values()} == PERIODS_S["metaworld"]

    comparison.add_broken_copy(workspace.root, "metaworld-drawer-open")
    options = ("--scenario", "nominal", "--episodes", 3, "--workers", 1, "--out", "episodes.parquet")
    assert simgate("rollout", "--checkpoint", "broken", *options).status == 0
    episodes, _ = comparison.run_plain(workspace.root, pl.read_parquet("episodes.parquet"))
    working = episodes.filter(task="metaworld-basketball")
    assert working["success"].to_list() == working["plain_success"].to_list()
    assert (working["duration_s"] / 0.0125).round().to_list() == working["plain_steps"].to_list()
    broken = episodes.filter(task="metaworld-drawer-open")
    assert (broken["success"].sum(), broken["plain_success"].sum()) == (0, 3)


@pytest.mark.manual
@pytest.mark.exhaustive
@pytest.mark.parametrize("benchmark", BENCHMARKS)
def test_every_task_of_a_benchmark_takes_its_faults_and_repeats(init, benchmark):
    workspace = init(benchmark)
    check_faults_act_and_leave_no_trace(workspace, benchmark)
    periods_s = {round(task.spec.period_s, 6) for task in bound_tasks(workspace, benchmark).values()}
    assert periods_s == PERIODS_S[benchmark]
