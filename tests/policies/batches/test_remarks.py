"""A remark that a policy is slow reaches the person who runs the rollout, and not only the worker's log."""

from simgate import Workspace
from tests.support.pole_team import BALANCE, TASK, policy_files
from tests.support.workspaces import write_files

REMARKS_AT_LOAD = "from simgate.system.remarks import REMARKS\nREMARKS.warning('It runs on the CPU instead.')\n"


def test_a_remark_in_a_worker_is_printed_by_the_rollout_and_costs_no_episode(workspace, capsys):
    files = {"tasks/pole/task.yaml": TASK, "scenarios/plain.yaml": {"id": "plain", "task": "pole"}}
    write_files(workspace.root, files | policy_files("slow", REMARKS_AT_LOAD + BALANCE))

    episodes = Workspace.open(workspace.root).rollout(checkpoint="slow", episodes=2, workers=1)

    assert episodes["success"].to_list() == [True, True]
    assert capsys.readouterr().err.splitlines().count("It runs on the CPU instead.") == 1
