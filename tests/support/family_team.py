"""A team that gates four variants of CartPole as a family. Its trials are invented."""

from tests.support.pole_team import TASK, Team, blocking, rows
from tests.support.workspaces import UNILLUSTRATED, make_workspace

TASKS = ["pole-a", "pole-b", "pole-c", "pole-d"]
FAMILY = {"poles": {"tasks": "pole-*", "trials": 40, "trials_without_sim": 40}}
POLICY = """
def act(seen):
    return int(seen["state"] @ [0.1, 0.5, 8, 2] > 0)

def fall(seen):
    return 1
"""


def checkpoint_files(name, broken=None):
    tasks = {task: {"entry": "policy.py:fall" if task == broken else "policy.py:act"} for task in TASKS}
    manifest = {"kind": "python", "observations": ["state"], "tasks": tasks}
    return {f"checkpoints/{name}/policy.py": POLICY, f"checkpoints/{name}/manifest.yaml": manifest}


def family_trials(**failures):
    """Return ten trials of each task. `failures` has those of the tasks a to d."""
    table = []
    for index, task in enumerate(TASKS):
        failed = failures.get(task[-1], 0)
        table += rows(10 - failed, failed, first=10 * index, task=task)
    return table


def untried_family(folder):
    """Make a team whose workspace lacks only trials, and has its episodes in the store."""
    team = Team(make_workspace(folder / "team").root)
    binding = TASK | {"time_limit_s": 1.5, "violation": "none", "tasks": {task: {} for task in TASKS}}
    nominal = {"id": "nominal", "task": "pole-*", "mirrors": "nominal"}
    team.write({"tasks/variants.yaml": binding, "scenarios/nominal.yaml": nominal, **checkpoint_files("balance")})
    few = {"gate__probes__episodes": 0, "suite__correlation_episodes": 1, **UNILLUSTRATED}
    team.set(gate__families=FAMILY, suite__episode_budget=2000, **few)
    assert blocking(team.run()) == {"trials": "insufficient"}
    return team
