"""The workspace's own files that a decision rests on, each with its hash."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from simgate.evidence.cards import card_files
from simgate.gate.waivers import FILE as WAIVERS
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineups
from simgate.policies.twins import CheckpointContent
from simgate.system.hashing import files_in, hash_file, outline_of
from simgate.tasks.registry import tasks_of
from simgate.tasks.workspace_task import WorkspaceTask
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import Record, RecordPart


class InputFile(RecordPart):
    kind: str
    path: str
    sha256: str
    outline: str | None = None
    """Of a checkpoint's Python file: a hash that leaves out its comments and its layout."""


class InputFiles(Record):
    files: tuple[InputFile, ...]

    def of_checkpoint(self, checkpoint: Checkpoint) -> dict[str, str]:
        """By path in its folder: each file's hash."""
        folder = f"{os.path.normpath(checkpoint.folder)}/"
        return {one.path.removeprefix(folder): one.sha256 for one in self.files if one.path.startswith(folder)}

    def content_of(self, checkpoint: Checkpoint) -> CheckpointContent:
        folder = f"{os.path.normpath(checkpoint.folder)}/"
        files = {
            source.path.removeprefix(folder): frozenset(filter(None, (source.sha256, source.outline)))
            for source in self.files
            if source.path.startswith(folder)
        }
        return CheckpointContent(checkpoint, files)

    def differences(self, now: "InputFiles") -> Iterator[tuple[InputFile, str]]:
        """Each file that `now` has otherwise, and how."""
        was, has = ({one.path: one for one in side.files} for side in (self, now))
        for path, one in (has | was).items():
            if path not in was or path not in has or has[path].sha256 != one.sha256:
                yield one, "is new" if path not in was else "is gone" if path not in has else "has changed"


def find_sources(workspace: WorkspaceFolder, lineups: Lineups) -> InputFiles:
    root = workspace.root
    places: dict[str, Iterable[Path]] = {
        "settings": (root / "params.yaml", root / "dvc.yaml"),
        "hazard register": (workspace.hazards,),
        "waivers": (root / WAIVERS,),
        "scenario": (workspace.scenarios, workspace.proposals),
        "search": (workspace.expansions,),
        "pinned fit": (workspace.robots,),
        "triage rules": (workspace.mappings, workspace.vocabulary),
        "task": (workspace.tasks, *_task_files(workspace, lineups.candidate.tasks)),
        "plug-in": (workspace.plugins,),
        "dataset card": [path for name in lineups.candidate.trained_on for path in card_files(workspace, name)],
        "checkpoint": [root / one.folder for lineup in lineups.tasks for one in lineup.distinct()],
    }
    found = {
        os.path.normpath(workspace.label(file)): (kind, file)
        for kind, paths in places.items()
        for path in paths
        for file in (files_in(path) if path.is_dir() else [path])
        if file.is_file() and (kind == "checkpoint" or not _is_litter(file))
    }
    return InputFiles(files=tuple(_source(kind, name, file) for name, (kind, file) in found.items()))


def _source(kind: str, name: str, file: Path) -> InputFile:
    outline = outline_of(file) if kind == "checkpoint" and file.suffix == ".py" else None
    return InputFile(kind=kind, path=name, sha256=hash_file(file), outline=outline)


def _is_litter(file: Path) -> bool:
    """An editor's swap file comes and goes while a run is under way."""
    return file.name.startswith(".") or file.name.endswith("~")


def _task_files(workspace: WorkspaceFolder, tasks: Iterable[str]) -> Iterator[Path]:
    """What a team's task names or imports from outside its folder. Installed packages count by their hash alone."""
    for task in (task for task in map(tasks_of(workspace).get, tasks) if isinstance(task, WorkspaceTask)):
        yield from task.files.values()
        for path in map(Path, task.description.stamps):
            if path.is_relative_to(workspace.root) and "site-packages" not in path.parts:
                yield path
