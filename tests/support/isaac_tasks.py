"""Make Isaac Lab tasks from the example's balancer."""

import shutil
import sys
import textwrap

from simgate.tasks.registry import tasks_of
from tests.support.paths import PROJECT
from tests.support.workspaces import make_workspace, write_files

BALANCE = PROJECT / "examples" / "isaac" / "tasks" / "balance"


def balancer_source(root, monkeypatch, code, env_class="'isaaclab.envs:ManagerBasedRLEnv'", agent=None, **binding):
    """Write a workspace whose task is the configuration `Task` in `code`, and return the task's source.

    `env_class` is a Python expression, and so is `agent`, the configuration of rsl_rl. The module and the registered id
    are named after `root`, so each is new.
    """
    workspace = make_workspace(root / "workspace")
    monkeypatch.chdir(workspace.root)
    monkeypatch.setenv("ISAACSIM_ASSET_ROOT", str(root))
    monkeypatch.delitem(sys.modules, "balancer", raising=False)
    module = f"task_{root.name}"
    entry_points = "env_cfg_entry_point=Task" + (f", rsl_rl_cfg_entry_point={agent}" if agent else "")
    registration = f"gymnasium.register('{module}-v0', {env_class}, kwargs=dict({entry_points}))"
    keys = {"kind": "isaaclab", "id": f"{module}-v0", "import": module, "success": "alive", "violation": "terminated"}
    folder = shutil.copytree(BALANCE, workspace.root / "tasks" / "balance")
    write_files(folder, {f"{module}.py": f"{textwrap.dedent(code)}\n{registration}\n", "task.yaml": keys | binding})
    return tasks_of(workspace)["balance"].source
