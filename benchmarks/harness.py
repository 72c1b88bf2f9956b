"""What the benchmarks share: a scratch workspace, and timed runs of the installed command."""

import json
import pkgutil
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.scaffold import create_workspace

SIMGATE = Path(sysconfig.get_path("scripts")) / "simgate"


@dataclass(frozen=True)
class TimedRun:
    """A command that has finished."""

    wall_s: float
    stdout: bytes

    def json(self) -> Any:
        return json.loads(self.stdout)


@contextmanager
def scratch_workspace(empty: bool = False) -> Iterator[WorkspaceFolder]:
    """Make a temporary workspace, which contains the UR3 example unless it is `empty`."""
    with tempfile.TemporaryDirectory(prefix="simgate-benchmark-") as folder:
        create_workspace(Path(folder), empty)
        yield WorkspaceFolder(Path(folder))


@contextmanager
def prefect_server(workspace: WorkspaceFolder) -> Iterator[None]:
    """Keep one Prefect server running for all the commands of the block, so that none has to start one."""
    with pkgutil.resolve_name("simgate.flows.server:shared_server")(workspace):
        yield


def run_timed(*command: str | Path, cwd: Path | None = None, statuses: tuple[int, ...] = ()) -> TimedRun:
    """Run and time a command. Exit with its stderr unless its status is 0 or among `statuses`."""
    started = time.perf_counter()
    process = subprocess.run(command, cwd=cwd, capture_output=True, check=False)
    if process.returncode not in (0, *statuses):
        raise SystemExit(process.stderr.decode())
    return TimedRun(time.perf_counter() - started, process.stdout)


def run_stages(workspace: WorkspaceFolder, *names: str) -> None:
    """Run stages of the pipeline in turn, with neither Prefect nor DVC."""
    for name in names:
        run_timed(SIMGATE, "stage", name, cwd=workspace.root)
