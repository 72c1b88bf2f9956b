"""A checkpoint is a folder with a manifest. It is known by its content, and its name is only a label."""

import shutil
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import Field, model_validator

from simgate import documents
from simgate.documents import Document, KeyProblem, check_name
from simgate.errors import InputError, suggest
from simgate.hashing import hash_value
from simgate.policies.base import PolicySpec
from simgate.policies.content import MANIFEST, hash_content
from simgate.policies.kinds import load_policy
from simgate.storage import Part, Record, atomic_folder
from simgate.tasks.registry import TASKS


class Manifest(Document):
    format: Literal[1] = 1
    task: str
    kind: Literal["onnx", "python"]
    entry: str
    observations: tuple[str, ...] = Field(min_length=1)
    batched: bool = False
    description: str = ""

    @property
    def file(self) -> str:
        return self.entry.rsplit(":", 1)[0] if self.kind == "python" else self.entry

    @model_validator(mode="after")
    def _fits_the_task(self) -> "Manifest":
        if self.task not in TASKS:
            raise KeyProblem(["task"], f"there is no task '{self.task}'. {suggest(self.task, TASKS)}")
        offered = [*TASKS[self.task].spec.observations, *TASKS[self.task].spec.images]
        for index, name in enumerate(self.observations):
            if name not in offered:
                raise KeyProblem(["observations", index], f"the task has no '{name}'. {suggest(name, offered)}")
            if name in self.observations[:index]:
                raise KeyProblem(["observations", index], f"'{name}' is listed twice.")
        if self.kind == "python" and ":" not in self.entry:
            raise KeyProblem(["entry"], "name a file and the function or class in it, as in policy.py:act.")
        if PurePosixPath(self.file).is_absolute() or ".." in PurePosixPath(self.file).parts:
            raise KeyProblem(["entry"], "the file must lie in the checkpoint's folder, or its hash would miss it.")
        return self


class Checkpoint(Part):
    name: str
    folder: str
    """Relative to the workspace."""
    sha256: str
    content_sha256: str
    manifest: Manifest

    @property
    def task(self) -> str:
        return self.manifest.task

    @property
    def looks(self) -> bool:
        return not TASKS[self.task].spec.images.keys().isdisjoint(self.manifest.observations)

    def policy_spec(self, root: Path) -> PolicySpec:
        manifest, task = self.manifest, TASKS[self.task].spec
        widths = {name: task.observations[name] for name in manifest.observations if name not in task.images}
        images = {name: task.images[name] for name in manifest.observations if name in task.images}
        folder, actions = str(root / self.folder), len(task.rest_action)
        return PolicySpec(manifest.kind, folder, manifest.entry, widths, actions, manifest.batched, images)

    def check_loads(self, root: Path) -> None:
        """Refuse a model that cannot fit the task. A Python checkpoint's code runs only in a worker."""
        if self.manifest.kind == "onnx":
            load_policy(self.policy_spec(root))


class Lineup(Record):
    """The checkpoints of one run."""

    candidate: Checkpoint
    baseline: Checkpoint | None
    by_alias: bool = False
    """Whether the baseline is the one with MLflow's alias `production`."""
    lost_baseline: str | None = None
    """The one that had that alias in an earlier decision, where none has it now."""
    checkpoints: tuple[Checkpoint, ...]

    @property
    def rival(self) -> Checkpoint | None:
        """The baseline, unless it is the candidate itself."""
        return self.baseline if self.baseline and self.baseline.sha256 != self.candidate.sha256 else None

    def distinct(self) -> list[Checkpoint]:
        """One for each content, the candidate and the baseline first."""
        by_hash: dict[str, Checkpoint] = {}
        for checkpoint in (self.candidate, self.baseline or self.candidate, *self.checkpoints):
            by_hash.setdefault(checkpoint.sha256, checkpoint)
        return list(by_hash.values())


def read_checkpoint(folder: Path, root: Path) -> Checkpoint:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} has no {MANIFEST}. `simgate checkpoints add` writes one.")
    manifest = documents.load(folder / MANIFEST, Manifest)
    if not (folder / manifest.file).is_file():
        raise InputError(f"{folder / MANIFEST}: entry: there is no file '{manifest.file}' beside the manifest.")
    content = hash_content(folder)
    # Defaults are left out, so that a key which a later release adds does not change the hash.
    meaning = manifest.model_dump(mode="json", exclude={"description", "format"}, exclude_defaults=True)
    return Checkpoint(
        name=folder.name,
        folder=(folder.relative_to(root) if folder.is_relative_to(root) else folder).as_posix(),
        sha256=hash_value([content, meaning]),
        content_sha256=content,
        manifest=manifest,
    )


def read_checkpoints(folder: Path, root: Path) -> list[Checkpoint]:
    entries = sorted(path for path in folder.glob("*") if not path.name.startswith((".", "__")))
    for path in entries:
        if path.is_dir():
            _check_folder_name(path.name)
        elif path.suffix in (".onnx", ".py"):
            raise InputError(f"{path} has no manifest. Move it out of {folder}, and use `simgate checkpoints add`.")
    return [read_checkpoint(path, root) for path in entries if path.is_dir()]


def find_checkpoint(name: str, checkpoints: list[Checkpoint]) -> Checkpoint:
    by_name = {checkpoint.name: checkpoint for checkpoint in checkpoints}
    if name not in by_name:
        hint = suggest(name, by_name) if by_name else "Add it with `simgate checkpoints add`."
        raise InputError(f"There is no checkpoint '{name}'. {hint}")
    return by_name[name]


def add_checkpoint(source: Path, target: Path, root: Path, manifest: Manifest | None) -> Checkpoint:
    """Copy a file or a folder to `target`. Without a manifest, the folder must hold its own."""
    _check_folder_name(target.name)
    if target.exists():
        raise InputError(f"There is already a checkpoint '{target.name}'. Give this one another --name.")
    if target.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{source} holds the workspace's own checkpoints. Name the checkpoint's file or folder.")
    with atomic_folder(target) as folder:
        if source.is_dir():
            shutil.copytree(source, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(source, folder / source.name)
        if manifest:
            text = documents.dump({"format": 1} | manifest.model_dump(mode="json", exclude_defaults=True))
            (folder / MANIFEST).write_text(text, encoding="utf-8")
        try:
            read_checkpoint(folder, root).check_loads(root)
        except InputError as error:
            raise InputError(
                str(error).replace(str(folder), str(source if source.is_dir() else source.parent))
            ) from error
    return read_checkpoint(target, root)


def _check_folder_name(name: str) -> None:
    try:
        check_name(name)
    except ValueError as error:
        raise InputError(f"The checkpoint {error}") from error
