"""Ask git about the workspace: its commit, its committed waivers, and its earlier states."""

import os
import subprocess
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from simgate.errors import InputError
from simgate.evidence.statements import GitState
from simgate.fleet.store import FleetStore
from simgate.fleet.triage.encoder import model_home
from simgate.gate.waivers import WAIVERS_FILE, Waiver, WaiverFile, Waivers
from simgate.tasks.registry import TaskRegistry, tasks_of
from simgate.workspace import documents
from simgate.workspace.folder import WorkspaceFolder

_WRITTEN_BY_RUNS = ("decisions/", "ledger/", "fleet/", "results/", "evidence/", "evidence.dvc", "dvc.lock")
_MAX_CHANGES_LISTED = 20


def _git(workspace: WorkspaceFolder, *arguments: str) -> "subprocess.CompletedProcess[bytes]":
    """Run git in the workspace. A failure does not raise: it shows in `returncode`."""
    command = ["git", "--literal-pathspecs", "--no-optional-locks", *arguments]
    return subprocess.run(command, cwd=workspace.root, capture_output=True, check=False)


def git_state(workspace: WorkspaceFolder) -> GitState:
    """Return the current commit and the files that differ from it, apart from those that a run writes."""
    head = _git(workspace, "rev-parse", "--verify", "--quiet", "HEAD")
    workspace_prefix = os.fsdecode(_git(workspace, "rev-parse", "--show-prefix").stdout).strip()
    status = _git(workspace, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--", ".")

    changed = []
    for entry in status.stdout.split(b"\0"):
        if not entry:
            continue
        # An entry is two status letters, a space, and a path from the root of the repository.
        path = entry[3:].decode(errors="replace").removeprefix(workspace_prefix)
        if not path.startswith(_WRITTEN_BY_RUNS):
            changed.append(path)

    has_commit = head.returncode == 0
    return GitState(
        commit=head.stdout.decode().strip() if has_commit else None,
        dirty=bool(changed) or not has_commit or status.returncode != 0,
        changed=tuple(changed[:_MAX_CHANGES_LISTED]),
    )


def records_in_git(workspace: WorkspaceFolder) -> set[str]:
    """Return the name of each ledger record that this branch has ever had."""
    log = _git(workspace, "log", "--format=", "--name-only", "--no-renames", "--full-history", "HEAD", "--", "ledger")
    paths = log.stdout.decode(errors="replace").splitlines()
    return {Path(path).name for path in paths if path.endswith(".json")}


def versions_in_git(workspace: WorkspaceFolder, path: str) -> Iterator[bytes]:
    """Yield each content that a commit of any branch has given the file."""
    log = _git(workspace, "log", "--format=%H", "--all", "--full-history", "--diff-filter=AM", "--", path)
    for commit in log.stdout.decode().split():
        yield _git(workspace, "show", f"{commit}:./{path}").stdout


def branches_with_record(workspace: WorkspaceFolder, record: str) -> list[str]:
    """Return the unmerged branches that have the ledger record with this name."""
    unmerged = _git(workspace, "branch", "--no-merged", "HEAD", "--format=%(refname:short)")
    branches = []
    for branch in os.fsdecode(unmerged.stdout).split():
        if _git(workspace, "cat-file", "-e", f"{branch}:./ledger/{record}").returncode == 0:
            branches.append(branch)
    return branches


def commit_file(workspace: WorkspaceFolder, path: str, message: str, author: str) -> None:
    """Commit one file, and leave everything else that is staged as it is. `author` is used if git knows no user."""
    git_knows_user = _git(workspace, "var", "GIT_COMMITTER_IDENT").returncode == 0
    identity = () if git_knows_user else ("-c", f"user.name={author}", "-c", "user.email=")

    result = _git(workspace, "add", "--", path)
    if result.returncode == 0:
        has_changed = bool(_git(workspace, "status", "--porcelain", "--", path).stdout)
        if has_changed:
            result = _git(workspace, *identity, "commit", "--quiet", "--message", message, "--only", "--", path)
    if result.returncode != 0:
        reason = (result.stderr or result.stdout).decode(errors="replace").strip()
        raise InputError(f"{path} is written, and counts once you have committed it. git refused: {reason}")


def read_waivers(workspace: WorkspaceFolder) -> Waivers:
    """Read the waivers' file, and separate the waivers that are committed from those that are not."""
    path = workspace.root / WAIVERS_FILE
    if not path.is_file():
        return Waivers()
    waivers = documents.load(path, WaiverFile).waivers
    if not waivers:
        return Waivers()
    committed = _committed_waivers(workspace)
    return Waivers(
        committed=tuple(waiver for waiver in waivers if waiver in committed),
        uncommitted=tuple(waiver for waiver in waivers if waiver not in committed),
    )


def _committed_waivers(workspace: WorkspaceFolder) -> tuple[Waiver, ...]:
    """Return the waivers in the current commit. There are none if its file is missing or invalid."""
    with tempfile.TemporaryDirectory(prefix="simgate-") as scratch:
        copy = Path(scratch) / WAIVERS_FILE
        copy.write_bytes(_git(workspace, "show", f"HEAD:./{WAIVERS_FILE}").stdout)
        try:
            return documents.load(copy, WaiverFile).waivers
        except InputError:
            return ()


@contextmanager
def workspace_at_revision(workspace: WorkspaceFolder, revision: str) -> Iterator[WorkspaceFolder]:
    """Yield a temporary workspace with everything that a suite is built from, as it was at a commit."""
    commit = _resolve_commit(workspace, revision)
    with tempfile.TemporaryDirectory(prefix="simgate-") as scratch:
        snapshot = WorkspaceFolder(Path(scratch) / "workspace")
        archive = Path(scratch) / "archive.tar"

        def restore(paths: Iterable[str]) -> None:
            for path in paths:  # One at a time, since git refuses them all if one is absent.
                if _git(workspace, "archive", f"--output={archive}", commit, "--", path).returncode == 0:
                    with tarfile.open(archive) as files:
                        files.extractall(snapshot.root, filter="data")

        restore(["params.yaml"])
        if not (snapshot.root / "params.yaml").is_file():
            raise InputError(f"The commit '{revision}' has no params.yaml in this folder.")
        try:
            configured = snapshot.settings.paths
            restore([configured.scenarios, "fleet", "robots", "triage.yaml", "decisions", "proposals", "expansions"])
            restore(["ledger", "plugins", configured.hazards])
            deployments = FleetStore(snapshot.fleet).incidents()["deployments"].drop_nulls().unique()
            restore(["tasks", *deployments])
            restore(_rule_files(workspace))
            _link_ignored_files(workspace, snapshot)
            snapshot.remember(TaskRegistry, TaskRegistry(workspace, snapshot))
            snapshot.remember(model_home, workspace)
            yield snapshot
        except (InputError, tarfile.TarError) as error:
            message = str(error).replace(f"{snapshot.root}/", "")
            raise InputError(f"At {revision}: {message}") from error


def _resolve_commit(workspace: WorkspaceFolder, revision: str) -> str:
    result = _git(workspace, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    if result.returncode != 0:
        hint = "Commit the workspace first." if revision == "HEAD" else "Name a commit, a branch, a tag or `shipped`."
        raise InputError(f"git has no commit '{revision}' here. {hint}")
    return result.stdout.decode().strip()


def _rule_files(workspace: WorkspaceFolder) -> list[str]:
    """Return the files with the rules of each task that can be loaded."""
    tasks = tasks_of(workspace)
    tasks.open_all(tasks)
    paths: list[str] = []
    for name in tasks:
        if not tasks.opening_error(name):
            paths.extend(tasks[name].description.rules)
    return paths


def _link_ignored_files(workspace: WorkspaceFolder, snapshot: WorkspaceFolder) -> None:
    """Link to the present copy of what git ignores, such as a model that DVC tracks, since git has no older one."""
    ignored = _git(workspace, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", "tasks", "plugins")
    for entry in ignored.stdout.split(b"\0"):
        if not entry:
            continue
        path = os.fsdecode(entry)
        link = snapshot.root / path
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(workspace.root / path)
