"""The example workspace, and the installed command, for the benchmarks."""

import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.scaffold import create_workspace

SIMGATE = Path(sysconfig.get_path("scripts")) / "simgate"


@contextmanager
def scratch_workspace(empty: bool = False) -> Iterator[WorkspaceFolder]:
    with tempfile.TemporaryDirectory(prefix="simgate-benchmark-") as folder:
        create_workspace(Path(folder), empty)
        yield WorkspaceFolder(Path(folder))


def timed(*command: str | Path, cwd: Path | None = None, statuses: tuple[int, ...] = ()) -> tuple[float, bytes]:
    """A command's wall time in seconds, and its stdout."""
    started = time.perf_counter()
    done = subprocess.run(command, cwd=cwd, capture_output=True, check=False)
    if done.returncode not in (0, *statuses):
        raise SystemExit(done.stderr.decode())
    return time.perf_counter() - started, done.stdout


def run_stages(workspace: WorkspaceFolder, *names: str) -> float:
    """Their time in all, with neither Prefect nor DVC."""
    return sum(timed(SIMGATE, "stage", name, cwd=workspace.root)[0] for name in names)
