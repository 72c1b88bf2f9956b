"""A checkpoint is a folder with a manifest. It is known by its content, and its name is only a label."""

import math
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from simgate.errors import InputError, suggest
from simgate.policies.base import PROMPT, PolicySpec
from simgate.policies.content import MANIFEST, hash_content, weights_beside
from simgate.policies.identity import checkpoint_id
from simgate.policies.interface import mismatches
from simgate.policies.kinds import IMPORTED, KINDS, load_policy
from simgate.policies.manifest import SCHEMES, Manifest
from simgate.policies.servers.links import ServerSpec
from simgate.tasks.registry import TaskRegistry, tasks_of
from simgate.tasks.spec import TaskSpec
from simgate.workspace import documents
from simgate.workspace.documents import check_name
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import RecordPart, atomic_folder


class Checkpoint(RecordPart):
    """As it does one task. `on` turns it to another."""

    name: str
    folder: str
    """Relative to the workspace."""
    sha256: str
    content_sha256: str
    manifests: tuple[Manifest, ...]
    """One for each of its tasks, the present one first."""

    @property
    def manifest(self) -> Manifest:
        return self.manifests[0]

    @property
    def task(self) -> str:
        return self.manifest.task

    @property
    def tasks(self) -> list[str]:
        return sorted(manifest.task for manifest in self.manifests)

    @property
    def trained_on(self) -> list[str]:
        return sorted({name for manifest in self.manifests for name in manifest.trained_on})

    def on(self, task: str) -> "Checkpoint":
        if task not in self.tasks:
            raise InputError(f"{self.name} does not do the task '{task}'. {suggest(task, self.tasks)}")
        return self.model_copy(update={"manifests": tuple(sorted(self.manifests, key=lambda one: one.task != task))})

    def takes_any(self, observations: Iterable[str]) -> bool:
        return not set(self.manifest.takes).isdisjoint(observations)

    def policy_spec(self, workspace: WorkspaceFolder, ports: Sequence[int] = ()) -> PolicySpec:
        """`ports` are those of the servers that simgate runs for it."""
        manifest = self.manifest
        tasks = tasks_of(workspace)
        task = tasks[self.task].spec
        return PolicySpec(
            kind=manifest.kind,
            folder=str(workspace.root / self.folder),
            entry=manifest.entry,
            observations={name: task.observations[name] for name in manifest.takes if name not in task.images},
            actions=task.actions.size,
            batched=manifest.batched,
            images={name: task.images[name] for name in manifest.takes if name in task.images},
            choices=task.actions.choices,
            server=vars(_server_spec(manifest, task, ports)) if manifest.server else {},
            plugins="" if manifest.kind in KINDS else tasks.plugins.folder,
        )

    def check_fits(self, workspace: WorkspaceFolder) -> None:
        """Name each way in which it cannot be meant for its tasks. Its own code runs only in a worker."""
        problems = []
        for one in map(self.on, self.tasks):
            task = tasks_of(workspace).find(one.task)
            where = f"{workspace.root / self.folder / MANIFEST}: " + f"{one.task}: " * (len(self.tasks) > 1)
            if task.kind == "imported":
                continue
            if one.manifest.kind == "imported":
                problems.append(f"{where}kind: simgate runs the task {one.task}, and has no policy to run on it.")
            elif found := [where + text for text in mismatches(one.manifest, task.spec)]:
                problems += found
            elif one.manifest.kind == "onnx":
                load_policy(one.policy_spec(workspace))
        if problems:
            raise InputError("\n".join([f"{self.name} does not fit its task.", *problems]))


def _server_spec(manifest: Manifest, task: TaskSpec, ports: Sequence[int]) -> ServerSpec:
    assert manifest.server
    server, actions = manifest.server, task.actions
    return ServerSpec(
        addresses=server.address or [f"{SCHEMES[manifest.kind][0]}://127.0.0.1:{port}" for port in ports],
        request=manifest.request or {name: name for name in (*manifest.takes, *([PROMPT] if manifest.prompt else []))},
        reply=manifest.reply,
        prompt=manifest.prompt,
        run=manifest.chunk.run,
        delay_ticks=math.ceil(round(manifest.chunk.delay_s / task.period_s, 9)),
        keeps_moving=manifest.chunk.meanwhile == "move",
        rest=actions.rest,
        kept=list(range(actions.size)) if (actions.mode or manifest.action.mode) == "absolute" else actions.gripper,
        **server.model_dump(include={"timeout_s", "in_flight", "batch", "token_env", "arrays"}),
    )


def read_checkpoint(folder: Path, workspace: WorkspaceFolder) -> Checkpoint:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} has no {MANIFEST}. `simgate checkpoints add` writes one.")
    manifests = documents.load(folder / MANIFEST, Manifest).each()
    for manifest in manifests:
        _check_names(manifest, folder, tasks_of(workspace))
    content = hash_content(folder)
    return Checkpoint(
        name=folder.name,
        folder=workspace.label(folder),
        sha256=checkpoint_id(content, manifests),
        content_sha256=content,
        manifests=manifests,
    )


def _check_names(manifest: Manifest, folder: Path, tasks: TaskRegistry) -> None:
    where = folder / MANIFEST
    if manifest.kind not in (*KINDS, IMPORTED) and manifest.kind not in tasks.plugins.policy_kinds:
        hint = suggest(manifest.kind, [*KINDS, IMPORTED, *tasks.plugins.policy_kinds])
        raise InputError(f"{where}: kind: there is no kind '{manifest.kind}'. {hint}")
    if manifest.task not in tasks:
        raise InputError(f"{where}: there is no task '{manifest.task}'. {suggest(manifest.task, tasks)}")
    if manifest.entry and not (folder / manifest.file).is_file():
        raise InputError(f"{where}: entry: there is no file '{manifest.file}' beside the manifest.")


def read_checkpoints(workspace: WorkspaceFolder) -> list[Checkpoint]:
    folder = workspace.checkpoints
    entries = sorted(path for path in folder.glob("*") if not path.name.startswith((".", "__")))
    for path in entries:
        if path.is_dir():
            _check_folder_name(path.name)
        elif path.suffix in (".onnx", ".py", ".pt"):
            raise InputError(f"{path} has no manifest. Move it out of {folder}, and use `simgate checkpoints add`.")
    return [read_checkpoint(path, workspace) for path in entries if path.is_dir()]


def find_checkpoint(name: str, checkpoints: list[Checkpoint]) -> Checkpoint:
    by_name = {checkpoint.name: checkpoint for checkpoint in checkpoints}
    if name not in by_name:
        hint = suggest(name, by_name) if by_name else "Add it with `simgate checkpoints add`."
        raise InputError(f"There is no checkpoint '{name}'. {hint}")
    return by_name[name]


def add_checkpoint(
    source: Path, target: Path, workspace: WorkspaceFolder, manifest: Manifest | None, trained_on: Sequence[str] = ()
) -> Checkpoint:
    """Copy a file or a folder to `target`. Without a manifest, the folder must hold its own, or the file be one."""
    _check_folder_name(target.name)
    if target.exists():
        raise InputError(f"There is already a checkpoint '{target.name}'. Give this one another --name.")
    if target.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{source} holds the workspace's own checkpoints. Name the checkpoint's file or folder.")
    with atomic_folder(target) as folder:
        if source.is_dir():
            shutil.copytree(source, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(source, folder / (source.name if manifest else MANIFEST))
            for name in weights_beside(source):
                if not (source.parent / name).is_file():
                    raise InputError(f"{source} keeps its weights in {name}, which is not beside it.")
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source.parent / name, folder / name)
        try:
            if trained_on:
                manifest = manifest or documents.load(folder / MANIFEST, Manifest)
                manifest = manifest.model_copy(
                    update={"trained_on": tuple(sorted({*manifest.trained_on, *trained_on}))}
                )
            if manifest:
                text = documents.dump({"format": 1} | manifest.model_dump(mode="json", exclude_defaults=True))
                (folder / MANIFEST).write_text(text, encoding="utf-8")
            read_checkpoint(folder, workspace).check_fits(workspace)
        except InputError as error:
            raise InputError(
                str(error)
                .replace(str(folder), str(source if source.is_dir() else source.parent))
                .replace(folder.name, target.name)
            ) from error
    return read_checkpoint(target, workspace)


def _check_folder_name(name: str) -> None:
    try:
        check_name(name)
    except ValueError as error:
        raise InputError(f"The checkpoint {error}") from error
