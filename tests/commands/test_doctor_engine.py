"""`simgate doctor --engine` checks an engine on the bench, and on the workspace's own tasks."""

import shutil
import sys
import tempfile

import pytest

from simgate.conformance.bench import write_bench
from tests.support.commands import column
from tests.support.paths import PROJECT
from tests.support.workspaces import set_params

pytestmark = pytest.mark.usefixtures("scratch_in_tmp_path")


@pytest.fixture
def scratch_in_tmp_path(tmp_path, monkeypatch):
    """Have the bench's workspaces, which a failed check leaves behind, go with the test's folder."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.mark.slow
def test_it_needs_no_workspace_ignores_a_cluster_and_leaves_nothing(tmp_path, monkeypatch, simgate, opengl):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SIMGATE_RAY", "not an address")
    answer = simgate("doctor", "--engine", "gymnasium")

    assert answer.status == 0
    assert column(answer["checks"], "name") == ["machine", "conformance/gymnasium", "repeats"]
    assert answer.check("machine")["measured"]["device"] == "cpu"
    assert "push" in answer.check("conformance/gymnasium")["measured"]["faults"]
    assert answer.check("repeats")["measured"]["level"] == "exact"
    assert not list(tmp_path.glob("simgate-*"))


@pytest.mark.slow
def test_a_task_whose_episodes_build_on_earlier_ones_fails_and_stops_no_other(workspace, simgate):
    for name in ("broken", "leaky", "sound"):
        write_bench(workspace.root, "gymnasium", name)
    (workspace.tasks / "broken" / "bench.xml").unlink()
    code = workspace.tasks / "leaky" / "bench_class.py"
    leak = "data.qpos[8] = parameters['ball_x_m'] + 0.05 * next(RESETS)"
    leaky_code = code.read_text().replace('data.qpos[8] = parameters["ball_x_m"]', leak)
    code.write_text(f"{leaky_code}\nRESETS = iter(range(1000))\n")
    answer = simgate("doctor", "--engine", "gymnasium")

    assert answer.status == 2
    assert answer.check("task/broken")["status"] == "fail"
    assert answer.check("repeats/leaky")["status"] == "fail"
    assert answer.check("repeats/leaky")["measured"]["other_starts"] > 0
    assert answer.check("repeats/sound")["status"] == "ok"


def test_an_interpreter_that_does_not_start_fails_the_first_check(workspace, simgate):
    set_params(workspace.root, rollout__python="/no/such/python")
    answer = simgate("doctor", "--engine", "isaaclab")
    [machine] = answer["checks"]
    assert answer.status == 2
    assert "rollout.python" in machine["detail"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--engine", "isaac"], "Did you mean 'isaaclab'?"),
        (["--batch", 8], "Add --engine isaaclab"),
        (["--engine", "isaaclab", "--batch", 0], "it takes 2 to 65,536"),
    ],
)
def test_a_bad_option_is_refused(workspace, simgate, arguments, message):
    answer = simgate("doctor", *arguments)
    assert answer.status == 2
    assert message in answer.err


@pytest.mark.isaac
@pytest.mark.exhaustive
def test_isaac_lab_passes_on_the_bench_and_on_a_task_with_no_checkpoint(workspace, simgate, monkeypatch):
    monkeypatch.setenv("ISAACSIM_ASSET_ROOT", str(workspace.state))
    shutil.copytree(PROJECT / "examples" / "isaac" / "tasks", workspace.tasks, dirs_exist_ok=True)
    set_params(workspace.root, rollout__python=sys.executable)
    answer = simgate("doctor", "--engine", "isaaclab", "--batch", 8)

    assert answer.status == 0, answer.err
    assert column(answer["checks"], "name")[-4:] == ["repeats", "speed", "repeats/balance", "speed/balance"]
    assert answer.check("speed")["measured"]["batch"] == 8
    assert answer.check("speed/balance")["measured"]["idle_share"] > 0  # With no policy, the poles fall.
