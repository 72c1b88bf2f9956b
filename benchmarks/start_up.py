"""What a small run and the demo cost against the first release, and an unchanged run against an empty Prefect flow.

Usage: python benchmarks/start_up.py [small] [unchanged] [repeat] [demo]

The first release is taken from git's history, and runs on the same packages. The two sides take turns.
"""

import compileall
import ctypes
import json
import os
import pkgutil
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
from example import SIMGATE, timed

from simgate.evidence.signing import KEY_VARIABLE, write_new_key
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder

PROJECT = Path(__file__).parents[1]
FIRST_RELEASE = "b78a744bf0a2a072a3c4591c147e42e1637ff916"
PR_SET_CHILD_SUBREAPER = 36
EMPTY_FLOW = "from prefect import flow; flow(name='empty')(lambda: None)()"

TASK = {
    "kind": "gymnasium",
    "id": "CartPole-v1",
    "time_limit_s": 2,
    "observations": {"state": 4},
    "success": "alive",
    "violation": "terminated",
}
POLICY = "def act(seen):\n    return int(seen['state'] @ [0.1, 0.5, 8, 2] > 0)\n"


def unpack_first_release(folder: Path) -> None:
    """Lay it out as a wheel does, so that PYTHONPATH makes the `simgate` command that release."""
    archive = folder.with_suffix(".tar")
    subprocess.run(["git", "archive", f"--output={archive}", FIRST_RELEASE], cwd=PROJECT, check=True)
    shutil.unpack_archive(archive, folder, filter="data")
    for name in ("flows", "stages", "isaac_tasks"):
        (folder / name).rename(folder / "simgate" / name)
    compileall.compile_dir(folder / "simgate", quiet=1)


@contextmanager
def using(checkout: Path) -> Iterator[None]:
    os.environ["PYTHONPATH"] = str(checkout)
    try:
        yield
    finally:
        del os.environ["PYTHONPATH"]


def make_cartpole(root: Path) -> None:
    """Make a workspace with one scenario and 60 invented trials, which ships."""
    timed(SIMGATE, "init", root, "--empty")
    (root / "tasks").mkdir()
    (root / "tasks" / "pole.yaml").write_text(documents.dump(TASK))
    scenario = {"id": "nominal", "task": "pole", "mirrors": "nominal"}
    (root / "scenarios" / "nominal.yaml").write_text(documents.dump(scenario))
    (root / "policy.py").write_text(POLICY)
    yesterday = datetime.now(UTC).date() - timedelta(days=1)
    rows = "".join(f"{number},{yesterday},policy,yes\n" for number in range(60))
    (root / "trials.csv").write_text(f"trial,date,checkpoint,success\n{rows}")
    timed(SIMGATE, "checkpoints", "add", "policy.py", "--task", "pole", "--entry", "act", cwd=root)
    timed(SIMGATE, "ingest", "trials.csv", cwd=root)


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def small_run(checkout: Path, root: Path) -> tuple[float, float]:
    """Return the CPU time and the wall time of a workspace's first run, which starts its own Prefect server."""
    with using(checkout):
        make_cartpole(root)
        others = psutil.Process().children()
        before_s = children_cpu_s()
        wall_s, _ = timed(SIMGATE, "run", cwd=root)
    for orphan in psutil.Process().children():  # Prefect's server outlives the process that started it.
        if orphan not in others:
            orphan.wait(60)
    return children_cpu_s() - before_s, wall_s


def small(scratch: Path, release: Path) -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)  # Orphans become our children, so their time is counted.
    runs = [
        (*small_run(release, scratch / f"old-{turn}"), *small_run(PROJECT, scratch / f"new-{turn}"))
        for turn in range(3)
    ]
    old_cpu_s, old_wall_s, cpu_s, wall_s = map(statistics.median, zip(*runs, strict=True))
    print(f"CartPole from an empty store, CPU: {cpu_s:.1f} s against {old_cpu_s:.1f} s, or {cpu_s / old_cpu_s:.0%}.")
    print(f"The same, wall: {wall_s:.1f} s against {old_wall_s:.1f} s, or {wall_s / old_wall_s:.0%}.", flush=True)


def unchanged(scratch: Path, release: Path) -> None:
    """The first two runs are left out: one decides, and the next takes that decision into its history."""
    root = scratch / "unchanged"
    make_cartpole(root)
    os.environ["PREFECT_HOME"] = str(scratch / "prefect")
    with pkgutil.resolve_name("simgate.flows.server:shared_server")(WorkspaceFolder(root)):
        runs = [
            (timed(SIMGATE, "run", cwd=root)[0], timed(sys.executable, "-c", EMPTY_FLOW, cwd=root)[0])
            for _ in range(11)
        ]
    del os.environ["PREFECT_HOME"]
    ours_s, empty_s = map(statistics.median, zip(*runs[2:], strict=True))
    print(f"Nothing changed: {ours_s:.2f} s against {empty_s:.2f} s, or {ours_s / empty_s:.2f} times.", flush=True)


def repeat(scratch: Path, release: Path) -> None:
    """Time the stage that runs a sample of the episodes again, within a workspace's first run."""
    make_cartpole(scratch / "CartPole")
    timed(SIMGATE, "init", scratch / "example")
    for name in ("example", "CartPole"):
        started = time.perf_counter()
        said = subprocess.run([SIMGATE, "run"], cwd=scratch / name, capture_output=True, text=True, check=False).stderr
        wall_s = time.perf_counter() - started
        [repeat_s] = map(float, re.findall(r"(?m)^repeat +([\d.]+) s", said))
        print(f"The rerun sample, {name}: {repeat_s:.1f} s of {wall_s:.0f} s, or {repeat_s / wall_s:.1%}.", flush=True)


def demo_run(checkout: Path, root: Path) -> tuple[float, set[str]]:
    """Return its wall time, and the digests of its decisions."""
    with using(checkout):
        wall_s, _ = timed(sys.executable, checkout / "examples" / "demo.py", root)
    return wall_s, {json.loads(path.read_bytes())["digest"] for path in root.glob("decisions/*/decision.json")}


def demo(scratch: Path, release: Path) -> None:
    old_s, old_digests = demo_run(release, scratch / "old-demo")
    new_s, digests = demo_run(PROJECT, scratch / "new-demo")
    episodes = "the same" if digests == old_digests else "OTHER"
    print(f"The demo: {new_s:.0f} s against {old_s:.0f} s, or {new_s / old_s:.0%}, with {episodes} episodes.")


def main(names: list[str]) -> None:
    assert "PREFECT_API_URL" not in os.environ, "unset PREFECT_API_URL"
    parts = {"small": small, "unchanged": unchanged, "repeat": repeat, "demo": demo}
    with tempfile.TemporaryDirectory(prefix="simgate-benchmark-") as folder:
        scratch = Path(folder)
        write_new_key(scratch / "key.pem")
        os.environ[KEY_VARIABLE] = str(scratch / "key.pem")
        unpack_first_release(scratch / "release")
        for name in names or parts:
            parts[name](scratch, scratch / "release")


if __name__ == "__main__":
    main(sys.argv[1:])
