"""Read, check and add a workspace's checkpoints.

A checkpoint is a folder with a manifest. It is known by the hash of its content, and its name is only a label.
"""

import math
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from simgate.arrays import INSTRUCTION
from simgate.errors import InputError, suggest
from simgate.policies.base import PROMPT, PolicySpec
from simgate.policies.content import MANIFEST, external_weight_files, hash_content
from simgate.policies.first_load import PACKAGE_BY_KIND
from simgate.policies.identity import checkpoint_id
from simgate.policies.interface import find_mismatches, find_swapped_images
from simgate.policies.kinds import IMPORTED, KINDS, Lerobot
from simgate.policies.lerobot.features import find_feature_mismatches
from simgate.policies.lerobot.pretrained import read_pretrained
from simgate.policies.manifest import Manifest
from simgate.policies.servers.links import ServerSpec
from simgate.system import interpreter
from simgate.system.terminal import note
from simgate.tasks.registry import TaskRegistry, tasks_of
from simgate.tasks.spec import TaskSpec
from simgate.workspace import documents
from simgate.workspace.documents import check_name
from simgate.workspace.folder import WorkspaceFolder
from simgate.workspace.storage import RecordPart, atomic_folder

_POLICY_SUFFIXES = (".onnx", ".py", ".pt")
_HUB_CLIENT_FILES = shutil.ignore_patterns(".cache", ".gitattributes")
"""A download leaves these beside a policy. The first differs each time, and the second would act on the workspace."""


class Checkpoint(RecordPart):
    """A checkpoint with one of its tasks selected. `for_task` selects another."""

    name: str
    folder: str
    """Its folder, relative to the workspace."""
    sha256: str
    """Its id, which covers its files and the meaning of its manifest."""
    content_sha256: str
    """The hash of its files, without the manifest."""
    manifests: tuple[Manifest, ...]
    """A manifest for each of its tasks, with that of the selected task first."""

    @property
    def manifest(self) -> Manifest:
        """The manifest for the selected task."""
        return self.manifests[0]

    @property
    def task(self) -> str:
        """The name of the selected task."""
        return self.manifest.task

    @property
    def tasks(self) -> list[str]:
        """The names of all its tasks, sorted."""
        return sorted(manifest.task for manifest in self.manifests)

    @property
    def trained_on(self) -> list[str]:
        """The datasets that it was trained on, for any of its tasks."""
        return sorted({name for manifest in self.manifests for name in manifest.trained_on})

    def for_task(self, task: str) -> "Checkpoint":
        """Return the same checkpoint with this task selected."""
        if task not in self.tasks:
            raise InputError(f"{self.name} does not do the task '{task}'. {suggest(task, self.tasks)}")
        selected_first = sorted(self.manifests, key=lambda manifest: manifest.task != task)
        return self.model_copy(update={"manifests": tuple(selected_first)})

    def takes_any(self, observations: Iterable[str]) -> bool:
        """Return whether the policy takes at least one of these observations."""
        return not set(self.manifest.observation_names).isdisjoint(observations)

    def policy_spec(self, workspace: WorkspaceFolder, addresses: Sequence[str] = ()) -> PolicySpec:
        """Return what a worker needs to load it. `addresses` take the place of any in its manifest."""
        manifest = self.manifest
        tasks = tasks_of(workspace)
        task = tasks[self.task].spec
        images = [name for name in manifest.observation_names if name in task.images]
        takes_camera_frames = manifest.server or manifest.kind == Lerobot.name
        prepared = {} if takes_camera_frames else task.prepared_views
        return PolicySpec(
            kind=manifest.kind,
            folder=str(workspace.root / self.folder),
            entry=manifest.entry,
            observations={
                name: task.observations[name] for name in manifest.observation_names if name in task.observations
            },
            actions=task.actions.size,
            batched=manifest.batched,
            images={name: prepared.get(name, task.images[name]) for name in images},
            prepared_images=[name for name in images if name in prepared],
            image_groups={name: task.view_groups[name] for name in images if name in task.view_groups},
            takes_instruction=task.has_instruction and INSTRUCTION in manifest.observation_names,
            features=manifest.features,
            choices=task.actions.choices,
            server=vars(_server_spec(manifest, task, addresses)) if manifest.server else {},
            plugins="" if manifest.kind in KINDS else tasks.plugins.folder,
        )

    def check_fits(self, workspace: WorkspaceFolder, tasks: Sequence[str] = ()) -> None:
        """Raise an `InputError` that lists every mismatch between the checkpoint and its tasks, or the given ones."""
        tasks_of(workspace).open_all(tasks or self.tasks)
        problems = []
        for task in tasks or self.tasks:
            where = f"{workspace.root / self.folder / MANIFEST}: "
            if len(self.tasks) > 1:
                where += f"{task}: "
            problems += [where + problem for problem in _problems_with_task(self.for_task(task), workspace)]
        if problems:
            raise InputError("\n".join([f"{self.name} does not fit its task.", *problems]))


def _problems_with_task(checkpoint: Checkpoint, workspace: WorkspaceFolder) -> list[str]:
    """List the mismatches with the selected task.

    An ONNX model is also loaded, which raises if its shapes are wrong. Other kinds are not, because a checkpoint's code
    runs only in a worker.
    """
    task = tasks_of(workspace).find(checkpoint.task)
    if task.kind == "imported":
        return []
    if checkpoint.manifest.kind == IMPORTED:
        return [f"kind: simgate runs the task {checkpoint.task}, and has no policy to run on it."]
    mismatches = list(find_mismatches(checkpoint.manifest, task.spec))
    if checkpoint.manifest.kind == Lerobot.name:
        pretrained = read_pretrained(workspace.root / checkpoint.folder)
        mismatches += find_feature_mismatches(pretrained, checkpoint.manifest.features, task.spec)
    if not mismatches and checkpoint.manifest.kind == "onnx":
        from simgate.policies.onnx_policy import OnnxPolicy

        policy = OnnxPolicy(checkpoint.policy_spec(workspace))
        mismatches += find_swapped_images(policy.model.inputs, task.spec)
    return mismatches


def _server_spec(manifest: Manifest, task: TaskSpec, addresses: Sequence[str]) -> ServerSpec:
    server = manifest.server
    assert server
    default_request = {name: name for name in manifest.observation_names}
    if manifest.prompt:
        default_request[PROMPT] = PROMPT
    elif task.has_instruction and INSTRUCTION in default_request:
        default_request[PROMPT] = default_request.pop(INSTRUCTION)  # openpi's name for it.

    # Rounding first stops floating-point error from adding a tick to a delay that is a whole number of ticks.
    delay_ticks = math.ceil(round(manifest.chunk.delay_s / task.period_s, 9))
    # While the robot waits, absolute targets and the gripper's command stay as they were.
    is_absolute = (task.actions.mode or manifest.action.mode) == "absolute"
    repeated_indices = list(range(task.actions.size)) if is_absolute else task.actions.gripper

    return ServerSpec(
        addresses=addresses or server.address,
        request=manifest.request or default_request,
        reply=manifest.reply,
        prompt=manifest.prompt,
        run=manifest.chunk.run,
        delay_ticks=delay_ticks,
        keeps_moving=manifest.chunk.meanwhile == "move",
        rest=task.actions.rest,
        kept=repeated_indices,
        timeout_s=server.timeout_s,
        in_flight=server.in_flight,
        batch=server.batch,
        token_env=server.token_env,
        arrays=server.arrays,
    )


def read_checkpoint(folder: Path, workspace: WorkspaceFolder) -> Checkpoint:
    """Read and hash the checkpoint in a folder. Its first task, by name, is selected."""
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} has no {MANIFEST}. `simgate checkpoints add` writes one.")
    manifests = documents.load(folder / MANIFEST, Manifest).split_by_task()
    for manifest in manifests:
        _check_references(manifest, folder, tasks_of(workspace))
    content_sha256 = hash_content(folder)
    return Checkpoint(
        name=folder.name,
        folder=workspace.label(folder),
        sha256=checkpoint_id(content_sha256, manifests),
        content_sha256=content_sha256,
        manifests=manifests,
    )


def _check_references(manifest: Manifest, folder: Path, tasks: TaskRegistry) -> None:
    """Check that the kind, the task and the file that a manifest names all exist."""
    where = folder / MANIFEST
    if manifest.kind not in (*KINDS, IMPORTED) and manifest.kind not in tasks.plugins.policy_kinds:
        hint = suggest(manifest.kind, [*KINDS, IMPORTED, *tasks.plugins.policy_kinds])
        raise InputError(f"{where}: kind: there is no kind '{manifest.kind}'. {hint}")
    if manifest.task not in tasks:
        raise InputError(f"{where}: there is no task '{manifest.task}'. {suggest(manifest.task, tasks)}")
    if manifest.entry and not (folder / manifest.file).is_file():
        raise InputError(f"{where}: entry: there is no file '{manifest.file}' beside the manifest.")


def read_checkpoints(workspace: WorkspaceFolder) -> list[Checkpoint]:
    """Read all of the workspace's checkpoints, sorted by name. Refuse a policy file that has no folder of its own."""
    folder = workspace.checkpoints
    entries = sorted(path for path in folder.glob("*") if not path.name.startswith((".", "__")))
    for path in entries:
        if path.is_dir():
            _check_folder_name(path.name)
        elif path.suffix in _POLICY_SUFFIXES:
            raise InputError(f"{path} has no manifest. Move it out of {folder}, and use `simgate checkpoints add`.")
    return [read_checkpoint(path, workspace) for path in entries if path.is_dir()]


def find_checkpoint(name: str, checkpoints: list[Checkpoint]) -> Checkpoint:
    """Return the checkpoint with this name, or raise an `InputError` that suggests another."""
    by_name = {checkpoint.name: checkpoint for checkpoint in checkpoints}
    if name not in by_name:
        hint = suggest(name, by_name) if by_name else "Add it with `simgate checkpoints add`."
        raise InputError(f"There is no checkpoint '{name}'. {hint}")
    return by_name[name]


def add_checkpoint(
    source: Path, target: Path, workspace: WorkspaceFolder, manifest: Manifest | None, trained_on: Sequence[str] = ()
) -> Checkpoint:
    """Copy a file or a folder to the new checkpoint folder `target`, which appears only if it fits its tasks.

    Without `manifest`, `source` must be a folder that contains a manifest, or be a manifest file itself.
    """
    _check_folder_name(target.name)
    if target.exists():
        raise InputError(f"There is already a checkpoint '{target.name}'. Give this one another --name.")
    if target.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{source} holds the workspace's own checkpoints. Name the checkpoint's file or folder.")

    with atomic_folder(target) as staging:
        if source.is_dir():
            ignore = _HUB_CLIENT_FILES if manifest and manifest.kind == Lerobot.name else None
            shutil.copytree(source, staging, ignore=ignore, dirs_exist_ok=True, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(source, staging / (source.name if manifest else MANIFEST))
            _copy_external_weights(source, staging)
        try:
            _write_manifest(staging, manifest, trained_on)
            staged = read_checkpoint(staging, workspace)
            staged.check_fits(workspace)
            _load_once(staged, workspace)
        except InputError as error:
            # The user has never seen the staging folder, so name what they gave instead.
            source_folder = source if source.is_dir() else source.parent
            message = str(error).replace(str(staging), str(source_folder))
            raise InputError(message.replace(staging.name, target.name)) from error
    return read_checkpoint(target, workspace)


def _load_once(checkpoint: Checkpoint, workspace: WorkspaceFolder) -> None:
    """Have each interpreter load the checkpoint for each distinct interface, if its kind shows something only then."""
    if checkpoint.manifest.kind not in PACKAGE_BY_KIND:
        return
    loads = {}
    for task in (tasks_of(workspace)[name] for name in checkpoint.tasks):
        if task.kind != "imported":
            spec = checkpoint.for_task(task.name).policy_spec(workspace)
            loads[task.python, repr(spec)] = spec
    for (python, _), spec in loads.items():
        try:
            answer = interpreter.ask(python, "simgate.policies.first_load", spec, workspace.log("rollout"))
        except InputError as error:
            raise InputError(f"{checkpoint.name} does not load: {error}") from error
        if "missing" in answer:
            note(
                f"It was not loaded, since {answer['missing']}. Name an interpreter that has it in rollout.python, "
                "and then run `simgate doctor`."
            )


def _copy_external_weights(model: Path, folder: Path) -> None:
    for name in external_weight_files(model):
        weights = model.parent / name
        if not weights.is_file():
            raise InputError(f"{model} keeps its weights in {name}, which is not beside it.")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(weights, folder / name)


def _write_manifest(folder: Path, manifest: Manifest | None, trained_on: Sequence[str]) -> None:
    """Write the manifest with `trained_on` added. With neither, leave the folder's manifest as it is."""
    if trained_on:
        manifest = manifest or documents.load(folder / MANIFEST, Manifest)
        datasets = tuple(sorted({*manifest.trained_on, *trained_on}))
        manifest = manifest.model_copy(update={"trained_on": datasets})
    if manifest:
        keys = {"format": 1} | manifest.model_dump(mode="json", exclude_defaults=True)
        (folder / MANIFEST).write_text(documents.dump(keys), encoding="utf-8")


def _check_folder_name(name: str) -> None:
    try:
        check_name(name)
    except ValueError as error:
        raise InputError(f"The checkpoint {error}") from error
