"""Find a workspace, and name the files and folders in it.

A run finds its workspace before it can start Prefect's process, so this module imports nothing slow at its top.
"""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from simgate.errors import InputError
from simgate.system import locks

if TYPE_CHECKING:
    from simgate.workspace.settings import Settings

_Read = TypeVar("_Read")


class ResultPaths:
    """The outputs of the stages, as dvc.yaml names them."""

    def __init__(self, folder: Path) -> None:
        self.code = folder / "code.json"
        self.lineup = folder / "lineup.json"
        self.runtime = folder / "runtime.json"
        self.today = folder / "today.json"
        self.promoted = folder / "earned.json"
        self.expansions = folder / "growth.json"
        self.incidents = folder / "incidents.parquet"
        self.trials = folder / "trials.parquet"
        self.ingest_summary = folder / "intake.json"
        self.motion = folder / "motion.parquet"
        self.pins = folder / "pins.json"
        self.fits = folder / "fits.json"
        self.shipped = folder / "shipped.json"
        self.history = folder / "history.json"
        self.failures = folder / "failures.parquet"
        self.waivers = folder / "waivers.json"
        self.criteria = folder / "standard.json"
        self.suite = folder / "suite.json"
        self.episodes = folder / "episodes.parquet"
        self.idle = folder / "idle.parquet"
        self.repeats = folder / "repeats.json"
        self.adverse = folder / "adverse.json"
        self.risks = folder / "risks.json"
        self.validity = folder / "validity.json"
        self.decision = folder / "decision.json"
        self.hazards = folder / "hazards.json"
        self.input_files = folder / "sources.json"
        self.integrity = folder / "soundness.json"
        self.training = folder / "training.json"
        self.fingerprints = folder / "training.parquet"
        self.curves = folder / "curves.json"
        self.replays = folder / "replays.json"
        self.searches = folder / "search.json"
        self.report = folder / "report.html"
        self.summary = folder / "summary.md"
        self.junit = folder / "junit.xml"
        self.safety_case = folder / "safety-case.json"
        self.safety_case_page = folder / "safety-case.html"


@dataclass(frozen=True)
class WorkspaceFolder:
    """A workspace on disk. The library's functions take one, and `simgate.Workspace` wraps one for users."""

    root: Path

    @classmethod
    def containing(cls, must_run_simgate: bool = False, folder: Path | None = None) -> "WorkspaceFolder | None":
        """Return the workspace that contains a folder, or None. The folder is the current one by default.

        Any DVC project looks like a workspace. With `must_run_simgate`, its pipeline has to run simgate's stages.
        """
        start = (folder or Path.cwd()).resolve()
        for root in (start, *start.parents):
            if (root / "params.yaml").is_file() and (root / "dvc.yaml").is_file():
                if must_run_simgate and b"simgate stage" not in (root / "dvc.yaml").read_bytes():
                    return None
                return cls(root)
        return None

    @classmethod
    def find(cls, folder: Path | None = None) -> "WorkspaceFolder":
        """Return the workspace that contains a folder, and raise an InputError if there is none."""
        workspace = cls.containing(folder=folder)
        if workspace:
            return workspace
        raise InputError(
            f"{folder or Path.cwd()} is in no workspace: neither it nor a folder above it holds dvc.yaml and "
            "params.yaml. Make one with `simgate init DIR`."
        )

    @cached_property
    def settings(self) -> "Settings":
        from simgate.workspace import documents
        from simgate.workspace.settings import Settings

        return documents.load(self.root / "params.yaml", Settings)

    @cached_property
    def _remembered(self) -> dict[object, Any]:
        return {}

    def remembered(self, read: "Callable[[WorkspaceFolder], _Read]") -> _Read:
        """Return what `read` makes of this workspace. It is called only once for each object of this class."""
        if read not in self._remembered:
            self._remembered[read] = read(self)
        value: _Read = self._remembered[read]
        return value

    def remember(self, read: "Callable[[WorkspaceFolder], _Read]", value: _Read) -> None:
        """Have `remembered(read)` return this value."""
        self._remembered[read] = value

    def forget(self) -> None:
        """Have its tasks and plug-ins read again, after files have been written."""
        self._remembered.clear()

    @property
    def plugins(self) -> Path:
        return self.root / "plugins"

    @property
    def scenarios(self) -> Path:
        return self.root / self.settings.paths.scenarios

    @property
    def tasks(self) -> Path:
        return self.root / "tasks"

    @property
    def imported(self) -> Path:
        """Episodes from simulators that simgate does not run."""
        return self.root / "imported"

    @property
    def python(self) -> str | None:
        """The interpreter for rollouts, or None for simgate's. A task may have its own."""
        return self.interpreter_path(self.settings.rollout.python)

    def interpreter_path(self, python: str | None) -> str | None:
        """Resolve an interpreter that a file names. A path starts at the root, and a bare name is left to the PATH."""
        if python and "/" in python:
            return str(self.root / Path(python).expanduser())
        return python

    @property
    def cluster(self) -> str | None:
        """The address of the Ray cluster for rollouts. SIMGATE_RAY overrides params.yaml's, or says `none`."""
        from simgate.workspace.settings import ray_address

        override = os.environ.get("SIMGATE_RAY")
        if not override:
            return self.settings.rollout.ray
        if override == "none":
            return None
        try:
            return ray_address(override)
        except ValueError as error:
            raise InputError(f"SIMGATE_RAY is '{override}': {error}, or `none`.") from error

    @property
    def proposals(self) -> Path:
        return self.root / "proposals"

    @property
    def search_proposals(self) -> Path:
        """The proposals of `simgate search`. No run reads them until they are accepted."""
        return self.proposals / "search"

    @property
    def expansions(self) -> Path:
        return self.root / "expansions"

    @property
    def risks(self) -> Path:
        """The estimates of rare failures."""
        return self.root / "risks"

    @property
    def checkpoints(self) -> Path:
        return self.root / self.settings.paths.checkpoints

    @property
    def inbox(self) -> str:
        """A folder, or an s3:// address."""
        inbox = self.settings.paths.inbox
        return inbox if inbox.startswith("s3://") else str(self.root / inbox)

    @property
    def hazards(self) -> Path:
        return self.root / self.settings.paths.hazards

    @property
    def ledger(self) -> Path:
        return self.root / "ledger"

    @property
    def vocabulary(self) -> Path:
        return self.root / "triage.yaml"

    @property
    def robots(self) -> Path:
        """The fits of each robot's joints that the team has pinned."""
        return self.root / "robots"

    @property
    def episodes(self) -> Path:
        """The episode store."""
        return self.state / "episodes"

    @property
    def trajectories(self) -> Path:
        return self.state / "trajectories"

    @property
    def prefect_url_file(self) -> Path:
        """The file with the address of the Prefect server that `simgate serve` has started."""
        return self.state / "prefect-url"

    @property
    def motion(self) -> Path:
        return self.state / "motion.parquet"

    @property
    def written_records(self) -> Path:
        """The file with the names of the records that this machine has added to the ledger."""
        return self.state / "ledger-written.txt"

    @property
    def retry_token(self) -> Path:
        return self.state / "retry"

    @property
    def last_rollout(self) -> Path:
        return self.state / "last-rollout.parquet"

    @property
    def mappings(self) -> Path:
        return self.root / "mappings"

    @property
    def expectations(self) -> Path:
        """The team's Great Expectations suites."""
        return self.root / "expectations"

    @property
    def fleet(self) -> Path:
        return self.root / "fleet"

    @property
    def datasets(self) -> Path:
        return self.root / "datasets"

    @property
    def cards(self) -> Path:
        """The datasets' cards. Each version of each dataset has one."""
        return self.datasets / "cards"

    @property
    def recipes(self) -> Path:
        return self.datasets / "recipes"

    @property
    def decisions(self) -> Path:
        return self.root / "decisions"

    @property
    def results(self) -> ResultPaths:
        return ResultPaths(self.root / "results")

    @property
    def state(self) -> Path:
        """What belongs to this machine and not in git: the episode store, databases, logs and locks."""
        folder = self.root / ".simgate"
        folder.mkdir(exist_ok=True)
        return folder

    def log(self, name: str) -> Path:
        """Return the path of a log file, such as that of the `rollout` workers."""
        (self.state / "logs").mkdir(exist_ok=True)
        return self.state / "logs" / f"{name}.log"

    def label(self, path: Path) -> str:
        """Return a path as records store it: relative to the workspace, if it lies inside."""
        if path.is_relative_to(self.root):
            return path.relative_to(self.root).as_posix()
        return path.as_posix()

    def is_locked(self, job: str) -> bool:
        """Say whether some process is doing a job here, such as `run` or `serve`."""
        return locks.is_locked(self.state / f"{job}.lock")

    def lock(self, job: str) -> AbstractContextManager[None]:
        """Return the lock for a job. Entering it waits for any other process that does this job here."""

        def announce_wait() -> None:
            print(f"Waiting for another {job} in this workspace to end.", file=sys.stderr)

        return locks.file_lock(self.state / f"{job}.lock", announce_wait)
