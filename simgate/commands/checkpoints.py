"""`simgate checkpoints`: list the workspace's checkpoints, and add one."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simgate.commands.layout import table
from simgate.commands.options import split_commas
from simgate.commands.output import CommandOutput
from simgate.errors import InputError, SimgateError
from simgate.system.terminal import note
from simgate.system.text import short_list
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.policies.checkpoints import Checkpoint
    from simgate.policies.manifest import Manifest

_KIND_BY_SUFFIX = {".py": "python", ".pt": "torchscript", ".pth": "torchscript", ".jit": "torchscript"}


def list_checkpoints(workspace: WorkspaceFolder) -> CommandOutput:
    """List the workspace's checkpoints, with their hashes."""
    from simgate.policies.checkpoints import read_checkpoints

    checkpoints = read_checkpoints(workspace)
    rows = []
    for checkpoint in checkpoints:
        manifest = checkpoint.manifest
        tasks = short_list(checkpoint.tasks, 3)
        rows.append((checkpoint.name, checkpoint.sha256[:12], tasks, manifest.kind, manifest.description))
    lines = table(("checkpoint", "sha256", "task", "kind", "description"), rows)
    return CommandOutput({"checkpoints": [_checkpoint_json(checkpoint) for checkpoint in checkpoints]}, lines)


def add(
    workspace: WorkspaceFolder,
    address: str,
    *,
    name: str | None = None,
    task: str | None = None,
    observations: str | list[str] | None = None,
    entry: str | None = None,
    kind: str | None = None,
    batched: bool = False,
    control_hz: float | None = None,
    action_mode: str | None = None,
    action_scale: str | None = None,
    units: str | None = None,
    manifest_file: Path | None = None,
    trained_on: list[str] | None = None,
) -> CommandOutput:
    """Copy a checkpoint into the workspace.

    The arguments from `task` to `units` describe the policy. A folder that has a manifest.yaml takes none of them.

    Args:
        address: A model file, a Python file, a manifest or a folder, as a local path or an s3:// or models:/ address.
        name: The checkpoint's name. Default: the name of the file or folder.
        task: The task that the policy does. For several: a binding of many, a glob pattern, or a list with commas.
        observations: The observations that the policy takes, in order.
        entry: The policy's file within a folder, or `FILE.py:NAME` for a Python policy.
        kind: The kind of policy, such as `onnx`. Default: chosen by the file's suffix.
        batched: Whether the Python policy takes many episodes at once.
        control_hz: The control rate that the policy was trained at.
        action_mode: What an action means: `absolute`, `delta`, `velocity` or `effort`.
        action_scale: The scale of the action: one number for all its values, or one for each, as in `"0.1,0.5"`.
        units: The unit of each observation, as in `"position=m,angle=rad"`.
        manifest_file: A manifest to use in place of the arguments that describe the policy.
        trained_on: Its training data, as the names of datasets or the paths of other data.
    """
    from simgate.evidence.fetching import fetch_checkpoint
    from simgate.policies.checkpoints import add_checkpoint

    action = None
    if action_mode or action_scale:
        action = {"mode": action_mode, "scale": split_commas(action_scale)}
    options = {
        "task": task,
        "observations": split_commas(observations),
        "entry": entry,
        "kind": kind,
        "batched": batched,
        "control_hz": control_hz,
        "action": action,
        "units": _parse_units(units),
    }
    # A rate of 0.0 counts as given, so that the manifest refuses it.
    options = {key: value for key, value in options.items() if value or isinstance(value, float)}

    with fetch_checkpoint(address, workspace) as path:
        manifest = _choose_manifest(workspace, path, manifest_file, options)
        if manifest and ":/" in address:
            manifest = manifest.model_copy(update={"source": address})
        target = _target_folder(workspace, path, name)
        training_data = _record_training_data(workspace, trained_on or [])
        checkpoint = add_checkpoint(path, target, workspace, manifest, training_data)
    _record_name(workspace, checkpoint)
    mlflow_versions = _link_in_mlflow(workspace, checkpoint)

    lines = [f"Added {checkpoint.name} ({checkpoint.sha256[:12]}) in {checkpoint.folder}."]
    lines += _unchecked_interface_lines(workspace, checkpoint)
    if checkpoint.trained_on:
        lines.append(f"It was trained on {short_list(checkpoint.trained_on)}.")
    lines += [f"In MLflow it is {version}." for version in mlflow_versions]
    return CommandOutput(_checkpoint_json(checkpoint) | {"mlflow": mlflow_versions}, lines)


def _unchecked_interface_lines(workspace: WorkspaceFolder, checkpoint: "Checkpoint") -> list[str]:
    """Say, for each task, which parts of the interface could not be compared with the policy's."""
    from simgate.policies.interface import unstated_interface_parts
    from simgate.tasks.registry import tasks_of

    tasks_by_parts = defaultdict(list)
    for task in checkpoint.tasks:
        unstated = unstated_interface_parts(checkpoint.for_task(task).manifest, tasks_of(workspace)[task].spec)
        if unstated:
            tasks_by_parts["; ".join(unstated)].append(task)
    return [
        f"Not checked, since the checkpoint or the task {short_list(tasks, 3)} omits it: {parts}."
        for parts, tasks in tasks_by_parts.items()
    ]


def _checkpoint_json(checkpoint: "Checkpoint") -> dict[str, object]:
    return {
        "name": checkpoint.name,
        "sha256": checkpoint.sha256,
        "folder": checkpoint.folder,
        **checkpoint.manifest.model_dump(mode="json", include={"task", "kind", "description"}),
        "tasks": checkpoint.tasks,
        "trained_on": checkpoint.trained_on,
    }


def _parse_units(text: str | None) -> dict[str, str]:
    units = {}
    for item in split_commas(text):
        observation, _, unit = item.partition("=")
        units[observation] = unit
    return units


def _target_folder(workspace: WorkspaceFolder, path: Path, name: str | None) -> Path:
    if not name:
        default_name = path.resolve().name if path.is_dir() else path.stem
        return workspace.checkpoints / default_name
    target = workspace.checkpoints / name
    if target.name != name:
        raise InputError(f"'{name}' is not a valid name: it may not contain a slash.")
    return target


def _record_name(workspace: WorkspaceFolder, checkpoint: "Checkpoint") -> None:
    """Record which content has this name, so that a later edit of the folder does not inherit its trials."""
    from simgate.fleet.store import FleetStore

    with workspace.lock("ingest"):
        store = FleetStore(workspace.fleet)
        store.record_names([checkpoint])
        store.commit()


def _record_training_data(workspace: WorkspaceFolder, names: list[str]) -> list[str]:
    if not names:
        return []
    from simgate.datasets.trained_on import record_training_data

    return [record_training_data(workspace, name) for name in names]


def _link_in_mlflow(workspace: WorkspaceFolder, checkpoint: "Checkpoint") -> Sequence[str]:
    """Link the checkpoint to its training data in MLflow, and return its model versions. A failure only warns."""
    if not checkpoint.trained_on:
        return []
    from simgate.datasets.trained_on import link_datasets_in_mlflow

    try:
        return link_datasets_in_mlflow(workspace, checkpoint)
    except SimgateError as error:
        note(f"The checkpoint is not yet linked to its data in MLflow. Its first decision will do that. {error}")
        return []


def _choose_manifest(
    workspace: WorkspaceFolder, path: Path, manifest_file: Path | None, options: dict[str, Any]
) -> "Manifest | None":
    """Return the manifest to add the checkpoint with, or None if `path` brings its own."""
    from simgate.policies.content import MANIFEST
    from simgate.policies.manifest import Manifest
    from simgate.workspace import documents

    has_manifest = (path / MANIFEST).is_file() or path.suffix in (".yaml", ".yml")
    if (has_manifest or manifest_file) and options:
        raise InputError(f"A {MANIFEST} already describes this policy. Edit it, or leave out the options that do so.")
    if manifest_file:
        return documents.load(manifest_file, Manifest)
    if has_manifest:
        return None
    return _manifest_from_options(workspace, path, options)


def _manifest_from_options(workspace: WorkspaceFolder, path: Path, options: dict[str, Any]) -> "Manifest":
    from pydantic import ValidationError

    from simgate.policies.manifest import Manifest
    from simgate.tasks.registry import tasks_of
    from simgate.workspace.documents import explain

    if "task" not in options:
        raise InputError(f"Say which task it does, with --task. Choose from: {', '.join(tasks_of(workspace))}.")
    tasks = tasks_of(workspace).select(split_commas(options["task"]))
    tasks_of(workspace).open_all(tasks)
    spec = tasks_of(workspace)[tasks[0]].spec
    entry = _find_entry(path, options.get("entry"))
    entry_file = Path(entry.partition(":")[0])
    kind = options.get("kind") or _KIND_BY_SUFFIX.get(entry_file.suffix, "onnx")

    if "observations" not in options and kind != "python" and not spec.ordered:
        offered = [f"{name} ({width})" for name, width in spec.observations.items()]
        offered += [f"{name} (an image)" for name in spec.images]
        raise InputError(
            f"Say what the policy takes as input, in order, with --observations. The task offers: {', '.join(offered)}."
        )

    fields = {"observations": list(spec.observations or spec.images), **options, "kind": kind, "entry": entry}
    if tasks != [options["task"]]:
        del fields["task"]
        fields["tasks"] = _keys_by_task(workspace, tasks, None if "observations" in options else fields["observations"])
    try:
        return Manifest.model_validate(fields)
    except ValidationError as invalid:
        keys, message = next(explain(invalid))
        keys = keys[2:] if keys[0] == "tasks" else keys
        flag_keys = keys[:2] if keys[0] == "action" else keys[:1]  # `action.mode` is --action-mode.
        flag = "-".join(map(str, flag_keys)).replace("_", "-")
        raise InputError(f"--{flag}: {message}") from invalid


def _keys_by_task(
    workspace: WorkspaceFolder, tasks: list[str], default_observations: list[str] | None
) -> dict[str, dict[str, Any] | None]:
    """Return the manifest's `tasks`. Unless the observations were given, each task's policy takes all of its own."""
    from simgate.tasks.registry import tasks_of

    keys: dict[str, dict[str, Any] | None] = {}
    for task in tasks:
        spec = tasks_of(workspace)[task].spec
        observations = list(spec.observations or spec.images)
        keys[task] = None if default_observations in (None, observations) else {"observations": observations}
    return keys


def _find_entry(path: Path, entry: str | None) -> str:
    """Return the manifest's `entry`: the policy's file, and for Python the name within it."""
    if not entry and path.is_dir():
        models = list(path.rglob("*.onnx"))
        if len(models) != 1:
            raise InputError("Say which file in the folder is the policy, with --entry.")
        entry = models[0].relative_to(path).as_posix()
    entry = entry or path.name
    if path.suffix == ".py" and ".py" not in entry:
        return f"{path.name}:{entry}"
    return entry
