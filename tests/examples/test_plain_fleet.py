"""The benchmark of hidden causes: its fleet, which shares no code with simgate, and its scoring."""

import ast
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from causes import Bench, CaseResult, summary_lines
from plain_fleet.cases import load_cases
from plain_fleet.cause import Cause
from plain_fleet.episode import run_episode
from plain_fleet.listed_causes import CurrentLimit, LateCommands
from plain_fleet.logs import UnfitCaseError, run_case
from plain_fleet.robots import ROBOTS, Arm

from simgate.fleet.logs.clips import Clip
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder
from tests.support.commands import command
from tests.support.paths import PROJECT

BENCHMARKS = PROJECT / "benchmarks"
CASES = {case.name: case for half in load_cases().values() for case in half}
RUN_AND_LIST_MODULES = "from plain_fleet.__main__ import main; import sys; main(); print(*sys.modules)"


@pytest.fixture
def arm(tmp_path):
    return Arm(tmp_path)


def test_the_fleet_imports_only_numpy_mujoco_and_the_standard_library():
    imported = set()
    for path in (BENCHMARKS / "plain_fleet").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    assert imported - sys.stdlib_module_names == {"mujoco", "numpy", "plain_fleet"}


def test_writing_a_log_loads_nothing_of_simgate(tmp_path):
    fleet = [sys.executable, "-c", RUN_AND_LIST_MODULES, tmp_path, tmp_path, "arm-frozen-camera"]
    words = subprocess.run(fleet, cwd=BENCHMARKS, capture_output=True, text=True, check=True).stdout.split()
    assert (tmp_path / "arm-frozen-camera.csv").exists()
    assert "mujoco" in words
    assert "simgate" not in words


def test_a_seed_gives_the_same_episode_until_the_cause_begins(arm):
    healthy = run_episode(arm, Cause(), seed=3)
    late = run_episode(arm, LateCommands(delay_s=0.05, onset_s=1), seed=3)
    pairs = zip(healthy.ticks, late.ticks, strict=False)
    is_same = [np.array_equal(first["action"], second["action"]) for first, second in pairs]
    assert is_same.index(False) == 51  # The first late command is sent at tick 50.


def test_a_case_whose_cause_does_no_harm_is_refused(arm):
    harmless = replace(CASES["arm-derated-shoulder"], cause=CurrentLimit("shoulder", share=0.9))
    with pytest.raises(UnfitCaseError, match="ends as success, and must end as collision or misplacement"):
        run_case(harmless, arm)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["arm", pytest.param("t1", marks=pytest.mark.exhaustive)])
def test_each_log_becomes_one_incident_with_a_whole_clip_and_each_answer_is_a_fault_of_the_task(
    name, tmp_path, request
):
    policies = tmp_path if name == "arm" else request.getfixturevalue("public_data") / "policies"
    bench = Bench(tmp_path, policies, torch_python=tmp_path)
    cases = [case for case in CASES.values() if case.robot == name]
    bench.write_logs(cases)
    root = tmp_path / "workspace"
    bench.make_workspace(name, root)
    assert command(root, "ingest", bench.log_path(cases[0]).parent).status == 0

    incidents = pl.read_parquet(root / "fleet" / "*" / "incidents.parquet")
    spec = tasks_of(WorkspaceFolder(root))[ROBOTS[name].task].spec
    for case in cases:
        log = pl.read_csv(bench.log_path(case))
        [incident] = incidents.filter(robot=log["robot"][0]).to_dicts()
        assert log[incident["type"]].to_list() == [0] * (log.height - 1) + [1]

        clip = Clip.decode(incident["clip"])
        assert len(clip.signals) == sum(column.startswith("policy.") for column in log.columns)
        assert clip.start_s == pytest.approx(-(log.height - 1) * spec.period_s, abs=1e-3)
        assert case.name not in bench.log_path(case).read_text()
        assert all(answer.target in spec.targets(answer.fault) for answer in case.answers)


def answered(case_name, cause, *faults, wall_s=10.0):
    fit = {"faults": [{"name": name, "target": target} for name, target in faults]}
    return CaseResult(CASES[case_name], [{"cause": cause, "fit": fit}], wall_s, cpu_s=2 * wall_s)


@pytest.mark.parametrize(
    ("result", "mark"),
    [
        (answered("t1-weak-knee", "identified", ("weak_gain", "Left_Knee_Pitch")), "right"),
        (answered("t1-weak-knee", "identified", ("weak_gain", "Right_Knee_Pitch")), "WRONG"),
        (answered("t1-weak-knee", "identified", ("weak_gain", "Left_Knee_Pitch"), ("push", "trunk")), "WRONG"),
        (answered("t1-weak-knee", "identified"), "WRONG"),
        (answered("t1-weak-knee", "consistent", ("weak_gain", "Left_Knee_Pitch")), "missed"),
        (answered("t1-handed-a-load", "identified", ("payload", "trunk")), "right"),
        (answered("t1-turned-imu", "unexplained", ("sensor_bias", "gravity")), "right"),
        (answered("t1-turned-imu", "consistent", ("sensor_bias", "gravity")), "missed"),
        (answered("t1-turned-imu", "identified", ("sensor_bias", "gravity")), "WRONG"),
        (answered("t1-healthy", "identified", ("push", "trunk")), "WRONG"),
        (CaseResult(CASES["t1-turned-imu"], [], wall_s=1, cpu_s=1), "missed"),
    ],
)
def test_only_the_true_fault_on_the_true_target_is_right(result, mark):
    assert result.mark == mark


def test_the_summary_counts_the_controls_apart():
    results = [
        answered("t1-weak-knee", "identified", ("weak_gain", "Left_Knee_Pitch"), wall_s=10),
        answered("t1-shoved", "identified", ("push", "left_foot"), wall_s=20),
        answered("t1-turned-imu", "unexplained", wall_s=90),
        answered("t1-healthy", "unexplained", wall_s=1),
    ]
    assert list(summary_lines(results)) == [
        "Listed causes identified rightly: 1 of 2 (50%)",
        "All cases identified wrongly: 1 of 3 (33%)",
        "Unlisted causes unexplained: 1 of 1 (100%)",
        "Controls given a cause: 0 of 1 (0%)",
        "Median time for a case: 20 s, and 40 CPU-s",
    ]
