"""The Python API opens a workspace and answers as the commands do."""

import subprocess
import sys

import pytest
import typer.main

import simgate
from simgate.cli.app import app
from tests.support.pole_team import rows


def test_importing_it_loads_nothing_heavy():
    code = "import simgate, sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "polars", "pydantic", "mujoco"} & set(loaded)


def test_each_command_has_a_method():
    commands = typer.main.get_command(app).commands
    names = {
        f"{name}_{below}".strip("_")
        for name, command in commands.items()
        for below in getattr(command, "commands", [""])
        if not command.hidden
    }
    assert len(names) > 35 and names <= set(dir(simgate.Workspace))


@pytest.mark.slow
def test_a_workspace_answers_as_its_commands_do_from_any_folder(untried, tmp_path, monkeypatch):
    listed = untried.simgate("scenarios", "list").json
    untried.write({"trials.csv": rows(3)})
    monkeypatch.chdir(tmp_path)
    workspace = simgate.Workspace.open(untried.root / "scenarios")
    assert dict(workspace.scenarios_list()) == listed and "nominal" in workspace.scenarios_list().text
    assert workspace.rollout(episodes=3).select("scenario", "success").rows() == [("nominal", True)] * 3
    assert workspace.ingest([untried.root / "trials.csv"])["trials"]["new"] == 3
    for keys, said in (
        ({"episodes": 0}, "episodes"),
        ({"checkpoint": "balanse"}, "balance"),
        ({"scenarios": 1}, "list"),
    ):
        with pytest.raises(simgate.InputError, match=said):
            workspace.rollout(**keys)
    with pytest.raises(simgate.InputError, match="no folder"):
        simgate.Workspace.open(tmp_path / "absent")


@pytest.mark.slow
def test_a_demonstration_is_never_equal_to_ship(untried, prefect_url, monkeypatch, tmp_path):
    monkeypatch.setenv("PREFECT_API_URL", prefect_url)
    monkeypatch.chdir(tmp_path)
    untried.write({"inbox/trials.csv": rows(60, origin="synthetic")})
    decision = simgate.Workspace.open(untried.root).run(candidate="balance")
    assert (decision.verdict, decision.exit_status) == ("ship (demonstration)", 12)
    assert decision.report.is_file() and "success/nominal" in [check.name for check in decision.checks]
