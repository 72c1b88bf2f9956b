"""Time a small run and the demo against the first release, and an unchanged run against an empty Prefect flow.

Usage: python benchmarks/start_up.py [small] [unchanged] [repeat] [demo]

The first release is taken from git's history, and runs on the same packages. The two sides take turns.
"""

import compileall
import ctypes
import json
import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
from harness import SIMGATE, prefect_server, run_timed

from simgate.evidence.signing import KEY_VARIABLE, write_new_key
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder

PROJECT = Path(__file__).parents[1]
FIRST_RELEASE = "b78a744bf0a2a072a3c4591c147e42e1637ff916"
PR_SET_CHILD_SUBREAPER = 36
EMPTY_FLOW = "from prefect import flow; flow(name='empty')(lambda: None)()"

CARTPOLE_TASK = {
    "kind": "gymnasium",
    "id": "CartPole-v1",
    "time_limit_s": 2,
    "observations": {"state": 4},
    "success": "alive",
    "violation": "terminated",
}
CARTPOLE_POLICY = "def act(seen):\n    return int(seen['state'] @ [0.1, 0.5, 8, 2] > 0)\n"


@dataclass(frozen=True)
class RunCost:
    """The time of one run. Its CPU time includes every process that it starts."""

    cpu_s: float
    wall_s: float


def unpack_first_release(folder: Path) -> None:
    """Unpack the first release in the layout of a wheel, so that PYTHONPATH makes the `simgate` command run it."""
    archive = folder.with_suffix(".tar")
    subprocess.run(["git", "archive", f"--output={archive}", FIRST_RELEASE], cwd=PROJECT, check=True)
    shutil.unpack_archive(archive, folder, filter="data")
    for name in ("flows", "stages", "isaac_tasks"):
        (folder / name).rename(folder / "simgate" / name)
    compileall.compile_dir(folder / "simgate", quiet=1)


@contextmanager
def using_code_of(checkout: Path) -> Iterator[None]:
    """Make the commands of the block import simgate from that checkout."""
    os.environ["PYTHONPATH"] = str(checkout)
    try:
        yield
    finally:
        del os.environ["PYTHONPATH"]


def make_cartpole_workspace(root: Path) -> None:
    """Make a workspace with one scenario and 60 invented trials, whose checkpoint ships."""
    run_timed(SIMGATE, "init", root, "--empty")
    (root / "tasks").mkdir()
    (root / "tasks" / "pole.yaml").write_text(documents.dump(CARTPOLE_TASK))
    scenario = {"id": "nominal", "task": "pole", "mirrors": "nominal"}
    (root / "scenarios" / "nominal.yaml").write_text(documents.dump(scenario))
    (root / "policy.py").write_text(CARTPOLE_POLICY)
    yesterday = datetime.now(UTC).date() - timedelta(days=1)
    rows = "".join(f"{number},{yesterday},policy,yes\n" for number in range(60))
    (root / "trials.csv").write_text(f"trial,date,checkpoint,success\n{rows}")
    run_timed(SIMGATE, "checkpoints", "add", "policy.py", "--task", "pole", "--entry", "act", cwd=root)
    run_timed(SIMGATE, "ingest", "trials.csv", cwd=root)


def compare_small_run(scratch: Path, release: Path) -> None:
    """Print the cost of a first run of CartPole against that on the first release, as medians of three."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)  # Orphans become our children, so their time is counted.
    old_runs = []
    new_runs = []
    for turn in range(3):
        old_runs.append(_time_first_run(release, scratch / f"old-{turn}"))
        new_runs.append(_time_first_run(PROJECT, scratch / f"new-{turn}"))
    old = _median_cost(old_runs)
    new = _median_cost(new_runs)
    cpu_ratio = new.cpu_s / old.cpu_s
    wall_ratio = new.wall_s / old.wall_s
    print(f"CartPole from an empty store, CPU: {new.cpu_s:.1f} s against {old.cpu_s:.1f} s, or {cpu_ratio:.0%}.")
    print(f"The same, wall: {new.wall_s:.1f} s against {old.wall_s:.1f} s, or {wall_ratio:.0%}.", flush=True)


def _time_first_run(checkout: Path, root: Path) -> RunCost:
    """Time the first run in a new workspace, which starts a Prefect server for itself."""
    with using_code_of(checkout):
        make_cartpole_workspace(root)
        earlier_children = psutil.Process().children()
        cpu_before_s = _children_cpu_s()
        wall_s = run_timed(SIMGATE, "run", cwd=root).wall_s
    for child in psutil.Process().children():  # Prefect's server outlives the process that started it.
        if child not in earlier_children:
            child.wait(60)
    return RunCost(cpu_s=_children_cpu_s() - cpu_before_s, wall_s=wall_s)


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _median_cost(runs: list[RunCost]) -> RunCost:
    return RunCost(
        cpu_s=statistics.median(run.cpu_s for run in runs),
        wall_s=statistics.median(run.wall_s for run in runs),
    )


def compare_unchanged_run(scratch: Path) -> None:
    """Print the time of a run with nothing to do against an empty flow, as medians of nine.

    The first two runs are left out: one decides, and the next adds that decision to its history.
    """
    root = scratch / "unchanged"
    make_cartpole_workspace(root)
    run_times_s = []
    flow_times_s = []
    os.environ["PREFECT_HOME"] = str(scratch / "prefect")
    with prefect_server(WorkspaceFolder(root)):
        for _ in range(11):
            run_times_s.append(run_timed(SIMGATE, "run", cwd=root).wall_s)
            flow_times_s.append(run_timed(sys.executable, "-c", EMPTY_FLOW, cwd=root).wall_s)
    del os.environ["PREFECT_HOME"]
    run_s = statistics.median(run_times_s[2:])
    flow_s = statistics.median(flow_times_s[2:])
    print(f"Nothing changed: {run_s:.2f} s against {flow_s:.2f} s, or {run_s / flow_s:.2f} times.", flush=True)


def measure_repeat_stage(scratch: Path) -> None:
    """Print the time of the stage that runs a sample of the episodes again, as a share of a workspace's first run."""
    make_cartpole_workspace(scratch / "CartPole")
    run_timed(SIMGATE, "init", scratch / "example")
    for name in ("example", "CartPole"):
        started = time.perf_counter()
        process = subprocess.run([SIMGATE, "run"], cwd=scratch / name, capture_output=True, text=True, check=False)
        wall_s = time.perf_counter() - started
        [printed_seconds] = re.findall(r"(?m)^repeat +([\d.]+) s", process.stderr)
        repeat_s = float(printed_seconds)
        print(f"The rerun sample, {name}: {repeat_s:.1f} s of {wall_s:.0f} s, or {repeat_s / wall_s:.1%}.", flush=True)


def compare_demo(scratch: Path, release: Path) -> None:
    """Print the time of the demo against that of the first release's, and whether they ran the same episodes."""
    old_s, old_digests = _time_demo(release, scratch / "old-demo")
    new_s, new_digests = _time_demo(PROJECT, scratch / "new-demo")
    episodes = "the same" if new_digests == old_digests else "OTHER"
    print(f"The demo: {new_s:.0f} s against {old_s:.0f} s, or {new_s / old_s:.0%}, with {episodes} episodes.")


def _time_demo(checkout: Path, root: Path) -> tuple[float, set[str]]:
    """Run a checkout's demo, and return its wall time and the digests of its decisions."""
    with using_code_of(checkout):
        wall_s = run_timed(sys.executable, checkout / "examples" / "demo.py", root).wall_s
    digests = {json.loads(path.read_bytes())["digest"] for path in root.glob("decisions/*/decision.json")}
    return wall_s, digests


def main(names: list[str]) -> None:
    """Run the named parts, or all of them."""
    assert "PREFECT_API_URL" not in os.environ, "unset PREFECT_API_URL"
    with tempfile.TemporaryDirectory(prefix="simgate-benchmark-") as folder:
        scratch = Path(folder)
        release = scratch / "release"
        write_new_key(scratch / "key.pem")
        os.environ[KEY_VARIABLE] = str(scratch / "key.pem")
        unpack_first_release(release)
        parts: dict[str, Callable[[], None]] = {
            "small": lambda: compare_small_run(scratch, release),
            "unchanged": lambda: compare_unchanged_run(scratch),
            "repeat": lambda: measure_repeat_stage(scratch),
            "demo": lambda: compare_demo(scratch, release),
        }
        for name in names or parts:
            parts[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
