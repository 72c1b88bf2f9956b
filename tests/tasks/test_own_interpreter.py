"""A task names its own interpreter, or the requirements from which simgate builds one."""

import shutil
import sys
from pathlib import Path

import pytest

from simgate.system.environments import Environment, environments_folder
from simgate.system.requirements import Requirements
from simgate.tasks.interpreters import RecordedInterpreters, TaskInterpreter
from simgate.tasks.registry import TaskRegistry
from simgate.workspace.folder import WorkspaceFolder
from tests.support.commands import column
from tests.support.pole_family import write_poles
from tests.support.pole_team import TODAY, Team, policy_files
from tests.support.wheels import write_wheel
from tests.support.workspaces import UNILLUSTRATED, write_files


def test_each_task_runs_in_the_interpreter_that_it_names(workspace, simgate):
    wrapper = f'#!/bin/sh\nOWN_INTERPRETER=1 exec {sys.executable} "$@"\n'
    needs_wrapper = "import os\nassert os.environ.get('OWN_INTERPRETER')\n"
    refuses_wrapper = "import os\nassert not os.environ.get('OWN_INTERPRETER')\n"
    write_poles(workspace.root, "own: {python: bin/python, import: needs}", "plain: {import: refuses}")
    files = {"bin/python": wrapper, "tasks/needs.py": needs_wrapper, "tasks/refuses.py": refuses_wrapper}
    write_files(workspace.root, files | {"scenarios/all.yaml": {"id": "all", "task": "poles"}})
    (workspace.root / "bin" / "python").chmod(0o755)
    simgate("checkpoints", "add", "balance.py", "--entry", "act", "--task", "poles")
    assert simgate("rollout", "--episodes", 2)["successes"] == 4


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("python: absent/python", "python: there is no interpreter"),
        ("requirements: absent.txt", "requirements: there is no 'absent.txt'"),
        ("requirements: [--no-index, absent]", "requirements: they could not be installed"),
    ],
)
def test_an_interpreter_that_cannot_be_had_is_an_error_of_its_task(workspace, simgate, keys, message):
    write_poles(workspace.root, f"own: {{{keys}}}")
    assert f"poles.yaml:8: the task own: {message}" in simgate("tasks", "own")["error"]


def test_tasks_with_the_same_requirements_share_an_environment_to_which_the_settings_add(workspace):
    def folders():
        tasks = TaskRegistry(WorkspaceFolder(workspace.root))
        return [tasks[name].interpreter.environment.folder for name in ("first", "second", "other")]

    write_poles(workspace.root, "first:", "second:", "other: {requirements: gears}", shared="requirements: arm\n")
    first, second, other = folders()
    assert first == second != other
    Team(workspace.root).set(rollout__requirements="torch")
    assert set(folders()).isdisjoint([first, other])


def test_a_restored_task_gets_the_versions_on_record_or_else_todays_with_a_note(workspace, tmp_path, capsys):
    write_wheel(tmp_path / "wheels", "gears", "1.0")
    write_wheel(tmp_path / "wheels", "gears", "2.0")
    environment = Environment(Requirements.read(["--no-index", "-f wheels", "gears"], tmp_path))
    versions = {"old": {"simgate": "0.2.0", "platform": "Linux x86_64", "gears": "1.0"}, "lost": {"gears": "0.5"}}
    interpreters = RecordedInterpreters(workspace, workspace, {}, versions)

    def installed(task):
        python = Path(interpreters.executable(task, TaskInterpreter(environment=environment)))
        return [path.name for path in python.parents[1].glob("lib/*/site-packages/*.dist-info")]

    assert installed("old") == ["gears-1.0.dist-info"]
    assert installed("lost") == ["gears-2.0.dist-info"]
    assert "The recorded versions for lost do not install" in capsys.readouterr().err


@pytest.mark.install
@pytest.mark.parametrize("in_depth", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_every_command_runs_a_task_on_an_old_mujoco_and_numpy(
    workspace, simgate, tmp_path, monkeypatch, opengl, in_depth
):
    monkeypatch.setenv("SIMGATE_ENVIRONMENTS", str(tmp_path / "built"))
    wheels = tmp_path / "wheels"
    write_wheel(wheels, "gains", "1.0", "GAINS = [0.5, 10, 1, 2]")
    only_there = "import mujoco, numpy\nassert (mujoco.__version__, numpy.__version__) == ('3.3.0', '1.26.4')\n"
    task = {
        "kind": "gymnasium",
        "id": "InvertedPendulum-v5",
        "import": "only_there",
        "requirements": "requirements.txt",
        "time_limit_s": 1,
        "observations": {"state": 4},
        "success": "alive",
        "violation": "terminated",
    }
    late = {"id": "late", "task": "pole", "faults": {"command_latency": {"seconds": {"uniform": [0, 0.04]}}}}
    policy = "from gains import GAINS\ndef act(seen):\n    return [0.3 * seen['state'] @ GAINS]\n"
    team = Team(workspace.root, simgate)
    team.write({"tasks/pole/task.yaml": task, "tasks/pole/only_there.py": only_there, "scenarios/late.yaml": late})
    team.write({"tasks/pole/requirements.txt": "mujoco==3.3.0\nnumpy==1.26.4\nimageio\npackaging\n"})
    team.write(policy_files("balance", policy))
    team.set(rollout__requirements=[f"--find-links {wheels}", "gains<1.9"], suite__episodes=40, **UNILLUSTRATED)
    team.set(gate__probes__episodes=2)

    decision = team.run()
    versions = decision.runtimes["pole"].versions
    assert (versions["mujoco"], versions["numpy"], versions["gains"]) == ("3.3.0", "1.26.4", "1.0")
    assert next(check for check in decision.checks if check.kind == "repeats").status == "pass"
    assert (workspace.root / simgate("replay", "late:0")["video"]).stat().st_size > 1000
    assert simgate("dataset", "export", "--episodes", 2, "--expert", "balance")["episodes"] == 2
    audit = simgate("audit", "reproduce", decision.id)
    assert (audit["ok"], audit["notes"]) == (True, [])
    if not in_depth:
        return

    assert simgate("rollout", "--episodes", 42)["errors"] == 0
    assert simgate("sweep", "command_latency.seconds=0:0.2", "--episodes", 2).status == 0
    assert "fail" not in column(simgate("doctor")["checks"], "status")
    incident = {"id": "i1", "date": TODAY, "description": "The commands arrived late.", "checkpoint": "balance"}
    team.ingest("incidents.csv", [incident])
    team.set(expand__samples=4)
    [expansion] = simgate("expand")["scenarios"]
    assert expansion["episodes"] > 0

    # On a later day, the same requirements give a newer package. An audit still gets the one on record.
    write_wheel(wheels, "gains", "1.1", "GAINS = [0, 0, 0, 0]")
    shutil.rmtree(environments_folder())
    audit = simgate("audit", "reproduce", decision.id)
    assert (audit["ok"], audit["notes"]) == (True, [])
    assert simgate("rollout", "--scenario", "late", "--episodes", 42)["ran"] == 42
