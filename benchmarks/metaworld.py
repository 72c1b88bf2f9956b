"""Compare simgate with a plain script on Meta-World: the success of each task, and the CPU time of an episode.

Both run the package's experts from the same starts. The time is that of all processes, from start to exit.

    python benchmarks/metaworld.py --episodes 80
    python benchmarks/metaworld.py --workspace ~/mw --break metaworld-push    # Only makes a workspace to gate.
"""

import argparse
import json
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import polars as pl
from harness import SIMGATE

from simgate.system.hashing import derive_seed
from simgate.tasks.registry import tasks_of
from simgate.workspace.folder import WorkspaceFolder

TARGET_RATIO = 1.3
PERIOD_S = 0.0125
PLAIN_SCRIPT = Path(__file__).with_name("metaworld_plain.py")
BROKEN_ACT = '''

_working_act = act


def act(observations):
    """Move the other way when told to do one task."""
    action = _working_act(observations)
    return -action if TASKS.get(observations["instruction"]) == {name!r} else action
'''


def package_name(task: str) -> str:
    """Return Meta-World's name for one of the workspace's tasks."""
    return task.removeprefix("metaworld-") + "-v3"


def add_broken_copy(root: Path, task: str) -> None:
    """Add the checkpoint `broken`, which is the experts but for one task."""
    tasks_of(WorkspaceFolder(root)).find(task)
    broken = shutil.copytree(root / "checkpoints/experts", root / "checkpoints/broken", dirs_exist_ok=True)
    with (broken / "experts.py").open("a") as file:
        file.write(BROKEN_ACT.format(name=package_name(task)))


def run_counting_cpu(*command: Any, cwd: Path, stdin: str = "") -> tuple[str, float]:
    """Run a command, and return its output and the CPU time in seconds of it and all its descendants."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    process = subprocess.run(list(map(str, command)), cwd=cwd, input=stdin, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(process.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return process.stdout, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def roll_out(root: Path, tasks: str, scenario: str, episodes: int, workers: int) -> tuple[pl.DataFrame, float]:
    """Return simgate's episodes of a scenario, and their CPU time. They are stored, as in any rollout."""
    shutil.rmtree(WorkspaceFolder(root).state / "episodes", ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch) / "episodes.parquet"
        selection = ("--checkpoint", "experts", "--task", tasks, "--scenario", scenario)
        size = ("--episodes", episodes, "--workers", workers)
        _, cpu_s = run_counting_cpu(SIMGATE, "rollout", *selection, *size, "--out", table, cwd=root)
        return pl.read_parquet(table), cpu_s


def run_plain(root: Path, episodes: pl.DataFrame) -> tuple[pl.DataFrame, float]:
    """Return the episodes with the plain script's success and steps from the same starts, and its CPU time."""
    by_task = episodes.partition_by("task")
    seeds = {
        package_name(rows["task"][0]): [derive_seed(seed, "start") % 2**31 for seed in rows["seed"]] for rows in by_task
    }
    python = tasks_of(WorkspaceFolder(root))[episodes["task"][0]].python
    # With -P, this file does not hide the package of the same name.
    output, cpu_s = run_counting_cpu(python, "-P", PLAIN_SCRIPT, cwd=root, stdin=json.dumps(seeds))
    results = [result for of_task in json.loads(output).values() for result in of_task]
    plain = pl.DataFrame(results, schema=["plain_success", "plain_steps"], orient="row")
    return pl.concat(by_task).hstack(plain), cpu_s


def compare(root: Path, tasks: str, episode_count: int, workers: int) -> bool:
    """Print both comparisons, and return whether the episodes agree and the time meets its target."""
    _, opening_s = roll_out(root, tasks, "nominal", 1, workers)
    print(f"The first rollout, which installs the packages and describes each task, took {opening_s:.0f} CPU-s.")
    episodes, simgate_s = roll_out(root, tasks, "nominal", episode_count, workers)
    episodes, plain_s = run_plain(root, episodes)

    steps = (pl.col("duration_s") / PERIOD_S).round()
    agrees = (pl.col("success") == pl.col("plain_success")) & (steps == pl.col("plain_steps"))
    episodes = episodes.with_columns(agrees=agrees.fill_null(False))
    by_task = episodes.group_by("task").agg(pl.col("success", "plain_success", "agrees").sum()).sort("task")
    print(f"\n{f'Of {episode_count} episodes':40}{'simgate':>8}{'plain':>8}{'same result and length':>24}")
    for task, successes, plain_successes, agreeing in by_task.iter_rows():
        print(f"{task:40}{successes:8}{plain_successes:8}{agreeing:24}")

    count = len(episodes)
    ratio = simgate_s / plain_s
    print(f"\nSuccesses: {episodes['success'].sum()} in simgate, {episodes['plain_success'].sum()} in the script.")
    print(f"{episodes['agrees'].sum()} of {count} episodes have the same result and length.")
    print(f"CPU-ms an episode: {1000 * simgate_s / count:.1f} in simgate, {1000 * plain_s / count:.1f} in the script.")
    print(f"The ratio is {ratio:.2f}, and the target at most {TARGET_RATIO}.")
    return bool(episodes["agrees"].all()) and ratio <= TARGET_RATIO


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--episodes", type=int, default=80, help="for each task")
    parser.add_argument("--tasks", default="metaworld", help="a task, or a pattern such as 'metaworld-p*'")
    parser.add_argument("--workers", type=int, default=1, help="simgate's; the script is one process")
    parser.add_argument("--workspace", type=Path, help="keep the workspace here; its episode store is emptied")
    parser.add_argument("--break", dest="broken_task", metavar="TASK", help="add a broken copy, and compare nothing")
    options = parser.parse_args()
    if options.broken_task and not options.workspace:
        parser.error("--break needs --workspace")

    with tempfile.TemporaryDirectory(prefix="simgate-benchmark-") as scratch:
        root = (options.workspace or Path(scratch)).absolute()
        if not (root / "params.yaml").is_file():
            run_counting_cpu(SIMGATE, "init", root, "--example", "metaworld", cwd=Path(scratch))
        if options.broken_task:
            add_broken_copy(root, options.broken_task)
            print(f"Gate the copy with: cd {root} && simgate run --candidate broken")
        elif not compare(root, options.tasks, options.episodes, options.workers):
            raise SystemExit(1)


if __name__ == "__main__":
    main()
