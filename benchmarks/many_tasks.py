"""Show how the cost of each command and stage grows with the number of tasks, on variants of CartPole.

Usage: python benchmarks/many_tasks.py [TASKS]

It runs everything with 6 tasks and with TASKS, by default 50, and prints the CPU time and the processes started. The
episodes are nearly free, so what a further task costs is simgate's own overhead.
"""

import os
import pkgutil
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from harness import scratch_workspace

import simgate
from simgate.evidence.recording import record_decision
from simgate.system.invocation import Invocation
from simgate.workers.pool import shared_workers
from simgate.workspace.folder import WorkspaceFolder

FEW_TASKS = 6
STAGES = (
    "prepare",
    "ingest",
    "identify",
    "scenarios",
    "rollout",
    "repeat",
    "correlate",
    "gate",
    "illustrate",
    "search",
    "report",
)
BINDING = """\
kind: gymnasium
id: CartPole-v1
observations: {state: 4}
success: alive
violation: terminated
tasks:
"""
SCENARIOS = """\
{id: nominal, task: poles, mirrors: nominal}
---
{id: noisy, task: poles, faults: {sensor_noise: {target: state, std: 0.001}}}
"""
POLICY = "def act(seen):\n    return int(seen['state'] @ [0.1, 0.5, 8, 2] > 0)\n"


@dataclass(frozen=True)
class Cost:
    """What one step took, in this process and in those that it started."""

    cpu_s: float
    interpreters: int


class InterpreterCounter:
    """Counts the interpreters that simgate starts for tasks."""

    def __init__(self) -> None:
        self.count = 0
        sys.addaudithook(self._on_event)

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "subprocess.Popen" and "launch.py" in str(arguments[1]):
            self.count += 1


def write_workspace(workspace: WorkspaceFolder, task_count: int) -> None:
    """Write a binding of so many tasks, two scenarios for each that share a budget, and a policy."""
    members = "".join(f"  pole-{number:02}: {{time_limit_s: {0.2 + number / 1000}}}\n" for number in range(task_count))
    workspace.tasks.mkdir(exist_ok=True)
    (workspace.tasks / "poles.yaml").write_text(BINDING + members)
    (workspace.scenarios / "all.yaml").write_text(SCENARIOS)
    params = workspace.root / "params.yaml"
    params.write_text(re.sub(r"(?m)^suite:.*", f"suite:\n  episode_budget: {1200 * task_count}", params.read_text()))
    (workspace.root / "balance.py").write_text(POLICY)


def steps(workspace: WorkspaceFolder) -> Iterator[tuple[str, Callable[[], object]]]:
    """Yield each step with its name. Each reads the workspace anew, as a command or a stage does."""
    root = workspace.root

    def run_stage(name: str) -> None:
        with Invocation("balance").applied():
            pkgutil.resolve_name(f"simgate.stages.{name}:run")(WorkspaceFolder(root))

    api = simgate.Workspace.open(root)
    yield "checkpoints add", partial(api.checkpoints_add, str(root / "balance.py"), entry="act", task="poles")
    yield "tasks", api.tasks
    yield "scenarios list", api.scenarios_list
    yield "rollout --episodes 10", partial(api.rollout, episodes=10)
    for name in STAGES:
        yield f"stage {name}", partial(run_stage, name)
    yield "record, with MLflow", lambda: record_decision(WorkspaceFolder(root))
    yield "doctor", api.doctor


def measure(task_count: int, counter: InterpreterCounter) -> dict[str, Cost]:
    """Run every step on a new workspace."""
    costs = {}
    with scratch_workspace(empty=True) as workspace:
        write_workspace(workspace, task_count)
        for name, step in steps(workspace):
            cpu_before_s = sum(os.times()[:4])
            count_before = counter.count
            with shared_workers():  # Its workers end with the block, and so count in this step's time.
                step()
            costs[name] = Cost(sum(os.times()[:4]) - cpu_before_s, counter.count - count_before)
    return costs


def main() -> None:
    task_count = int(sys.argv[1]) if len(sys.argv) > 1 else 50
    counter = InterpreterCounter()
    measure(2, counter)  # This pays for the imports.
    few = measure(FEW_TASKS, counter)
    many = measure(task_count, counter)
    print(f"{'':24}{'CPU-s':>16}{'interpreters':>16}  CPU-ms for a further task")
    print(f"{'tasks':24}{FEW_TASKS:8}{task_count:8}{FEW_TASKS:8}{task_count:8}")
    for name, cost in many.items():
        base = few[name]
        per_task_ms = 1e3 * (cost.cpu_s - base.cpu_s) / (task_count - FEW_TASKS)
        print(
            f"{name:24}{base.cpu_s:8.2f}{cost.cpu_s:8.2f}{base.interpreters:8}{cost.interpreters:8}{per_task_ms:8.0f}"
        )


if __name__ == "__main__":
    main()
