"""Compare `simgate search` with random search, on three walking policies that are not ours.

Usage: python benchmarks/search.py FOLDER --torch-python PYTHON [--robots go1 t1 go2] [--episodes N] [--seed S]

Both sides search the same space, and hand each episode that fails to the same reduction and confirmation. They differ
only in which case they try next. Random search draws one, two or three kinds of fault, each on any target at any level.
Every episode counts, on both sides. Failures are distinct if their sets of kinds of fault differ.

The guided search spends its budget. Random search then runs until it has as many failures, or has spent `--cap` times
that budget. The workspaces and the results stay in FOLDER.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from simgate.policies.checkpoints import read_checkpoints
from simgate.rollout.runtime import find_runtime
from simgate.search.tail.episodes import SearchEpisodes
from simgate.search.tail.exploration import Exploration
from simgate.search.tail.jobs import Job
from simgate.tasks.registry import tasks_of
from simgate.workers.pool import shared_workers
from simgate.workspace.folder import WorkspaceFolder

PROJECT = Path(__file__).parents[1]
POLICIES = Path(os.environ.get("SIMGATE_PUBLIC_DATA", PROJECT.parent / "shared" / "data")) / "policies"
ROBOTS = ("go1", "t1", "go2")
RANDOM_JOBS = 12
"""With few under way, random search is charged for little unfinished work."""


def make_workspace(robot: str, root: Path, seconds: int, torch_python: str) -> WorkspaceFolder:
    """Make the robot's example, with episodes that last `seconds`."""
    commands = {
        "go1": ["prepare.py", root, POLICIES / "go1" / "go1_policy.onnx"],
        "t1": ["make_workspace.py", root, POLICIES / "t1"],
        "go2": ["make_workspace.py", root, POLICIES / "go2", torch_python],
    }
    if not root.exists():
        script, *arguments = commands[robot]
        example = PROJECT / "examples" / robot
        subprocess.run([sys.executable, example / str(script), *map(str, arguments)], check=True, capture_output=True)
        for path in [*root.glob("tasks/*/*.py"), *root.glob("tasks/*/task.yaml")]:
            text = path.read_text().replace("TIME_LIMIT_S = 10", f"TIME_LIMIT_S = {seconds}")
            path.write_text(text.replace("time_limit_s: 10", f"time_limit_s: {seconds}"))
    return WorkspaceFolder(root)


def begin(workspace: WorkspaceFolder, budget: int, seed: int) -> Exploration:
    """Begin a search of the workspace's first checkpoint, with no baseline."""
    checkpoint = read_checkpoints(workspace)[0]
    task = tasks_of(workspace)[checkpoint.task]
    runtime = find_runtime(workspace, task.name, None)
    episodes = SearchEpisodes(workspace, runtime, task.spec, checkpoint, None, lambda: None)
    return Exploration(episodes, task, checkpoint, runtime.engine, workspace.settings, budget, seed)


def search_guided(workspace: WorkspaceFolder, budget: int, seed: int) -> dict[str, Any]:
    """Search as the command does."""
    exploration = begin(workspace, budget, seed)
    exploration.explore(has_baseline=False)
    return summarise(exploration)


def search_at_random(workspace: WorkspaceFolder, budget: int, seed: int, wanted: int) -> dict[str, Any]:
    """Try random cases until so many failures are confirmed."""
    exploration = begin(workspace, budget, seed)
    investigator = exploration.investigator

    def next_job() -> Job[None] | None:
        if len(investigator.confirmed) >= wanted:
            return None
        return investigator.try_case(exploration.space.random_case(exploration.rng))

    exploration.scheduler.most_jobs = RANDOM_JOBS
    exploration.scheduler.work(next_job, exploration.record)
    return summarise(exploration)


def summarise(exploration: Exploration) -> dict[str, Any]:
    space = exploration.space
    failures: list[dict[str, Any]] = [
        {
            "faults": [str(fault) for fault in space.faults(confirmed.case)],
            "failed": sum(result.failed for result in confirmed.results),
            "of": len(confirmed.results),
            "failed_alone": [sum(result.failed for result in results) for results in confirmed.alone.values()],
            "at_episode": confirmed.episodes_spent,
        }
        for confirmed in exploration.investigator.confirmed.values()
    ]
    return {
        "episodes": exploration.scheduler.episodes,
        "axes": len(space.causes),
        "kinds": len(space.axes_by_kind),
        "axes_tried": sum(bool(exploration.history.alone(axis)) for axis in range(len(space.causes))),
        "nominal_failures": sum(result.failed for result in exploration.nominal),
        "failures": sorted(failures, key=lambda failure: failure["at_episode"]),
    }


def describe(robot: str, guided: dict[str, Any], at_random: dict[str, Any]) -> str:
    """Return a row of the table. Random search is charged only up to the episode that confirmed its last one."""
    wanted = len(guided["failures"])
    if len(at_random["failures"]) >= wanted:
        needed = at_random["failures"][wanted - 1]["at_episode"]
        comparison = f"{needed:,} | {needed / guided['episodes']:.2f}"
    else:
        spent = at_random["episodes"]
        comparison = (
            f"over {spent:,}, by which it had {len(at_random['failures'])} | over {spent / guided['episodes']:.1f}"
        )
    combined = sum(len(failure["faults"]) > 1 for failure in guided["failures"])
    return f"| {robot} | {guided['axes']} | {guided['episodes']:,} | {wanted} | {combined} | {comparison} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--robots", nargs="+", choices=ROBOTS, default=ROBOTS)
    parser.add_argument("--torch-python", default=sys.executable, help="An interpreter with torch, for the Go2.")
    parser.add_argument("--episodes", type=int, nargs="+", default=[1000], help="The guided search's budgets.")
    parser.add_argument("--cap", type=float, default=5.1, help="Random search's budget, in multiples of the largest.")
    parser.add_argument("--seconds", type=int, default=4, help="The length of an episode. The examples have 10.")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    print("| Policy | Faults by target | Episodes | Failures | Of several faults | Random search needs | Ratio |")
    print("|---|---|---|---|---|---|---|")
    for robot in options.robots:
        root = options.folder.absolute() / f"{robot}-{options.seconds}s"
        workspace = make_workspace(robot, root, options.seconds, options.torch_python)
        with shared_workers():
            guided = [search_guided(workspace, budget, options.seed) for budget in options.episodes]
            wanted = max(len(summary["failures"]) for summary in guided)
            at_random = search_at_random(workspace, int(options.cap * max(options.episodes)), options.seed, wanted)
        results = json.dumps({"guided": guided, "random": at_random}, indent=1)
        (options.folder / f"{root.name}-seed-{options.seed}.json").write_text(results)
        for summary in guided:
            print(describe(robot, summary, at_random), flush=True)


if __name__ == "__main__":
    main()
