"""The workspace as git has it."""

import os
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from simgate.errors import InputError
from simgate.evidence.statements import GitState
from simgate.fleet.store import FleetStore
from simgate.gate.waivers import FILE, WaiverFile, Waivers
from simgate.tasks.registry import TaskRegistry, tasks_of
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder

_RUNS_WRITE = ("decisions/", "ledger/", "fleet/", "results/", "evidence/", "evidence.dvc", "dvc.lock")
_CHANGES_NAMED = 20


def _git(workspace: WorkspaceFolder, *arguments: str) -> "subprocess.CompletedProcess[bytes]":
    command = ["git", "--literal-pathspecs", "--no-optional-locks", *arguments]
    return subprocess.run(command, cwd=workspace.root, capture_output=True, check=False)


def git_state(workspace: WorkspaceFolder) -> GitState:
    head = _git(workspace, "rev-parse", "--verify", "--quiet", "HEAD")
    prefix = os.fsdecode(_git(workspace, "rev-parse", "--show-prefix").stdout).strip()
    status = _git(workspace, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--", ".")
    paths = (entry[3:].decode(errors="replace").removeprefix(prefix) for entry in status.stdout.split(b"\0") if entry)
    changed = [path for path in paths if not path.startswith(_RUNS_WRITE)]
    return GitState(
        commit=None if head.returncode else head.stdout.decode().strip(),
        dirty=bool(changed or head.returncode or status.returncode),
        changed=tuple(changed[:_CHANGES_NAMED]),
    )


def records_in_git(workspace: WorkspaceFolder) -> set[str]:
    """The name of each record that this branch has ever had."""
    log = _git(workspace, "log", "--format=", "--name-only", "--no-renames", "--full-history", "HEAD", "--", "ledger")
    return {Path(line).name for line in log.stdout.decode(errors="replace").splitlines() if line.endswith(".json")}


def versions_in_git(workspace: WorkspaceFolder, path: str) -> Iterator[bytes]:
    """Yield each content that a commit of any branch has given the file."""
    log = _git(workspace, "log", "--format=%H", "--all", "--full-history", "--diff-filter=AM", "--", path)
    for commit in log.stdout.decode().split():
        yield _git(workspace, "show", f"{commit}:./{path}").stdout


def branches_with(workspace: WorkspaceFolder, record: str) -> list[str]:
    """Those that have it, and are not merged."""
    names = os.fsdecode(_git(workspace, "branch", "--no-merged", "HEAD", "--format=%(refname:short)").stdout).split()
    return [one for one in names if not _git(workspace, "cat-file", "-e", f"{one}:./ledger/{record}").returncode]


def commit_file(workspace: WorkspaceFolder, path: str, message: str, author: str) -> None:
    """Commit one file, and leave all else that is staged as it is. `author` serves where git knows no user."""
    is_known = _git(workspace, "var", "GIT_COMMITTER_IDENT").returncode == 0
    identity = () if is_known else ("-c", f"user.name={author}", "-c", "user.email=")
    done = _git(workspace, "add", "--", path)
    if not done.returncode and _git(workspace, "status", "--porcelain", "--", path).stdout:
        done = _git(workspace, *identity, "commit", "--quiet", "--message", message, "--only", "--", path)
    if done.returncode:
        why = (done.stderr or done.stdout).decode(errors="replace").strip()
        raise InputError(f"{path} is written, and counts once you have committed it. git refused: {why}")


def read_waivers(workspace: WorkspaceFolder) -> Waivers:
    path = workspace.root / FILE
    if not (written := documents.load(path, WaiverFile).waivers if path.is_file() else ()):
        return Waivers()
    with tempfile.TemporaryDirectory(prefix="simgate-") as folder:
        (copy := Path(folder) / FILE).write_bytes(_git(workspace, "show", f"HEAD:./{FILE}").stdout)
        try:
            in_git = documents.load(copy, WaiverFile).waivers
        except InputError:
            in_git = ()
    return Waivers(
        committed=tuple(waiver for waiver in written if waiver in in_git),
        uncommitted=tuple(waiver for waiver in written if waiver not in in_git),
    )


@contextmanager
def as_of(workspace: WorkspaceFolder, revision: str) -> Iterator[WorkspaceFolder]:
    """A scratch copy of all that a suite is built from, as it stood at a commit."""
    found = _git(workspace, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    if found.returncode:
        hint = "Commit the workspace first." if revision == "HEAD" else "Name a commit, a branch, a tag or `shipped`."
        raise InputError(f"git has no commit '{revision}' here. {hint}")
    commit = found.stdout.decode().strip()
    with tempfile.TemporaryDirectory(prefix="simgate-") as folder:
        old = WorkspaceFolder(Path(folder) / "workspace")

        def restore(*paths: str) -> None:
            for path in paths:  # git refuses them all if one is absent.
                archive = Path(folder) / "archive.tar"
                if not _git(workspace, "archive", f"--output={archive}", commit, "--", path).returncode:
                    with tarfile.open(archive) as files:
                        files.extractall(old.root, filter="data")

        restore("params.yaml")
        if not (old.root / "params.yaml").is_file():
            raise InputError(f"The commit '{revision}' has no params.yaml in this folder.")
        try:
            restore(
                old.settings.paths.scenarios, "fleet", "robots", "triage.yaml", "decisions", "proposals", "expansions"
            )
            restore("ledger", "plugins", old.settings.paths.hazards)
            restore("tasks", *FleetStore(old.fleet).incidents()["deployments"].drop_nulls().unique())
            tasks = tasks_of(workspace)
            restore(*(rule for name in tasks if not tasks.problem_of(name) for rule in tasks[name].description.rules))
            # What git ignores, such as a model that DVC keeps, has no past here, and is taken as it is now.
            ignored = _git(
                workspace, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", "tasks", "plugins"
            )
            for name in filter(None, map(os.fsdecode, ignored.stdout.split(b"\0"))):
                (old.root / name).parent.mkdir(parents=True, exist_ok=True)
                (old.root / name).symlink_to(workspace.root / name)
            old.remember(TaskRegistry, TaskRegistry(workspace, old))
            yield old
        except (InputError, tarfile.TarError) as error:
            raise InputError(f"At {revision}: {str(error).replace(f'{old.root}/', '')}") from error
