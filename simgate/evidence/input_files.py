"""List the workspace's files that a decision depends on, each with its hash."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from simgate.evidence.cards import card_files
from simgate.gate.risks import estimates_folder
from simgate.gate.waivers import WAIVERS_FILE as WAIVERS_FILE
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineups
from simgate.policies.twins import CheckpointContent
from simgate.system.hashing import files_in, hash_code, hash_file
from simgate.tasks.registry import tasks_of
from simgate.tasks.workspace_task import WorkspaceTask
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import Record, RecordPart


class InputFile(RecordPart):
    """One file that a decision depends on."""

    kind: str
    path: str
    sha256: str
    outline: str | None = None
    """For a checkpoint's Python file, a hash that ignores its comments and its layout."""


class InputFiles(Record):
    """All the workspace's files that a decision depends on. It is stored as sources.json."""

    files: tuple[InputFile, ...]

    def checkpoint_hashes(self, checkpoint: Checkpoint) -> dict[str, str]:
        """Return the hash of each of a checkpoint's files, by its path in the checkpoint's folder."""
        return {path: file.sha256 for path, file in self._checkpoint_files(checkpoint).items()}

    def content_of(self, checkpoint: Checkpoint) -> CheckpointContent:
        """Return the hashes and outlines of a checkpoint's files, from which its twins are recognised."""
        hashes = {}
        for path, file in self._checkpoint_files(checkpoint).items():
            hashes[path] = frozenset(digest for digest in (file.sha256, file.outline) if digest)
        return CheckpointContent(checkpoint, hashes)

    def differences(self, current: "InputFiles") -> Iterator[tuple[InputFile, str]]:
        """Yield each file that differs in `current`, with the words "is new", "is gone" or "has changed"."""
        before = {file.path: file for file in self.files}
        after = {file.path: file for file in current.files}
        for path, file in after.items():
            if path not in before:
                yield file, "is new"
            elif file.sha256 != before[path].sha256:
                yield before[path], "has changed"
        for path, file in before.items():
            if path not in after:
                yield file, "is gone"

    def _checkpoint_files(self, checkpoint: Checkpoint) -> dict[str, InputFile]:
        folder = os.path.normpath(checkpoint.folder) + "/"
        return {file.path.removeprefix(folder): file for file in self.files if file.path.startswith(folder)}


def find_input_files(workspace: WorkspaceFolder, lineups: Lineups) -> InputFiles:
    """Find and hash every file of the workspace that a decision on these lineups depends on."""
    # A file that is reached under several kinds is listed once, with the last of them.
    files: dict[str, tuple[str, Path]] = {}
    for kind, locations in _locations_by_kind(workspace, lineups).items():
        for location in locations:
            paths = files_in(location) if location.is_dir() else [location]
            for path in paths:
                if location == workspace.proposals and path.is_relative_to(workspace.search_proposals):
                    continue  # No run reads these, so a search leaves a decision fit to be approved.
                if path.is_file() and (kind == "checkpoint" or not _is_hidden_or_backup(path)):
                    label = os.path.normpath(workspace.label(path))
                    files[label] = (kind, path)
    return InputFiles(files=tuple(_hash_input_file(kind, label, path) for label, (kind, path) in files.items()))


def _locations_by_kind(workspace: WorkspaceFolder, lineups: Lineups) -> dict[str, list[Path]]:
    """Return the files and folders to look in. They need not exist."""
    root = workspace.root
    candidate = lineups.candidate
    return {
        "settings": [root / "params.yaml", root / "dvc.yaml"],
        "hazard register": [workspace.hazards],
        "waivers": [root / WAIVERS_FILE],
        "scenario": [workspace.scenarios, workspace.proposals],
        "search": [workspace.expansions],
        "risk estimate": [estimates_folder(workspace, candidate.sha256)],
        "pinned fit": [workspace.robots],
        "triage rules": [workspace.mappings, workspace.vocabulary],
        "expectation suite": [workspace.expectations],
        "task": [workspace.tasks, *_task_files(workspace, candidate.tasks)],
        "plug-in": [workspace.plugins],
        "dataset card": [path for name in candidate.trained_on for path in card_files(workspace, name)],
        "checkpoint": [root / checkpoint.folder for lineup in lineups.tasks for checkpoint in lineup.distinct()],
    }


def _hash_input_file(kind: str, label: str, path: Path) -> InputFile:
    outline = hash_code(path) if kind == "checkpoint" and path.suffix == ".py" else None
    return InputFile(kind=kind, path=label, sha256=hash_file(path), outline=outline)


def _is_hidden_or_backup(path: Path) -> bool:
    """Recognise files such as an editor's swap file, which come and go while a run is under way."""
    return path.name.startswith(".") or path.name.endswith("~")


def _task_files(workspace: WorkspaceFolder, task_names: Iterable[str]) -> Iterator[Path]:
    """Yield the files that workspace tasks name or import, which may lie outside their folders.

    Installed packages are left out: they count by their hash alone.
    """
    registry = tasks_of(workspace)
    for name in task_names:
        task = registry.get(name)
        if not isinstance(task, WorkspaceTask):
            continue
        yield from task.files.values()
        yield from task.requirement_files
        for path in map(Path, task.description.stamps):
            if path.is_relative_to(workspace.root) and "site-packages" not in path.parts:
                yield path
