"""`simgate checkpoints add` accepts only a policy that fits its task."""

from simgate import Workspace
from tests.support.paths import EXAMPLE
from tests.support.workspaces import TASK, write_scenario

IDLE = "def act(seen):\n    return [0, 0, 0, 0, -1]\n"


def test_add_refuses_a_model_that_does_not_fit_and_leaves_nothing(workspace, simgate):
    model = EXAMPLE / "checkpoints" / "robust" / "policy.onnx"
    answer = simgate("checkpoints", "add", model, "--task", TASK, "--observations", "part_pos,tool_pos")
    assert answer.status == 2 and "takes 15 values" in answer["error"]
    assert [path.name for path in workspace.checkpoints.iterdir()] == [".gitkeep"]


def test_a_python_file_becomes_a_checkpoint(workspace, simgate, tmp_path):
    (tmp_path / "still.py").write_text(IDLE)
    write_scenario(workspace.root, "nominal")
    added = simgate("checkpoints", "add", tmp_path / "still.py", "--task", TASK, "--entry", "act")
    assert [found["sha256"] for found in simgate("checkpoints", "list")["checkpoints"]] == [added["sha256"]]
    answer = simgate("rollout", "--episodes", 2)
    assert (answer["checkpoint"], answer["successes"], answer["errors"]) == ("still", 0, 0)


def test_add_names_the_parts_of_the_interface_that_it_could_not_check(workspace, tmp_path):
    (tmp_path / "still.py").write_text(IDLE)
    added = Workspace.open(workspace.root).checkpoints_add(tmp_path / "still.py", task=TASK, entry="act", control_hz=20)
    assert "Not checked" in added.text and "the action's mode" in added.text
    assert "the control rate" not in added.text
