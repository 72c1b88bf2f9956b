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
    features: str | None = None,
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
            For LeRobot, also a training run's folder, or an id on the Hugging Face Hub.
        name: The checkpoint's name. Default: the name of the file or folder.
        task: The task that the policy does. For several: a binding of many, a glob pattern, or a list with commas.
        observations: The observations that the policy takes, in order.
        features: The observations for those inputs of a LeRobot policy that are not matched by name, as in
            `"observation.state=joints+grip,observation.images.top=front"`.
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
        "features": _parse_features(features),
        "entry": entry,
        "kind": kind,
        "batched": batched,
        "control_hz": control_hz,
        "action": action,
        "units": _parse_units(units),
    }
    # A rate of 0.0 counts as given, so that the manifest refuses it.
    options = {key: value for key, value in options.items() if value or isinstance(value, float)}

    with fetch_checkpoint(address, workspace, lambda: _interpreter(workspace, task, manifest_file)) as fetched:
        path, manifest = _choose_policy(workspace, fetched.path, manifest_file, options)
        if manifest and fetched.source:
            manifest = manifest.model_copy(update={"source": fetched.source})
        target = _target_folder(workspace, name or fetched.name or _default_name(path))
        training_data = _record_training_data(workspace, trained_on or [])
        checkpoint = add_checkpoint(path, target, workspace, manifest, training_data)
    _record_name(workspace, checkpoint)
    mlflow_versions = _link_in_mlflow(workspace, checkpoint)

    lines = [f"Added {checkpoint.name} ({checkpoint.sha256[:12]}) in {checkpoint.folder}."]
    lines += _feature_lines(checkpoint)
    lines += _untold_lines(workspace, checkpoint)
    lines += _unchecked_interface_lines(workspace, checkpoint)
    if checkpoint.trained_on:
        lines.append(f"It was trained on {short_list(checkpoint.trained_on)}.")
    if mlflow_versions:
        lines.append(f"In MLflow it is {short_list(list(mlflow_versions), 3)}.")
    return CommandOutput(_checkpoint_json(checkpoint) | {"mlflow": mlflow_versions}, lines)


def _feature_lines(checkpoint: "Checkpoint") -> list[str]:
    """Say what each input of a LeRobot policy gets, since a width alone cannot show a wrong order."""
    rows = {
        (feature, " + ".join(observations) or "nothing"): None
        for manifest in checkpoint.manifests
        for feature, observations in manifest.features.items()
    }
    return table(("its input", "gets"), list(rows)) if rows else []


def _untold_lines(workspace: WorkspaceFolder, checkpoint: "Checkpoint") -> list[str]:
    """Point out a checkpoint of several tasks that will not be told which of them to do."""
    from simgate.tasks.registry import tasks_of

    if len(checkpoint.tasks) == 1:
        return []
    for task in checkpoint.tasks:
        policy = checkpoint.for_task(task).policy_spec(workspace)
        if tasks_of(workspace)[task].spec.has_instruction and not policy.takes_instruction:
            return ["It is not told its task. If it takes `instruction`, list that among its observations."]
    return []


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


def _parse_features(text: str | None) -> dict[str, list[str]]:
    features = {}
    for item in split_commas(text):
        feature, separator, observations = item.partition("=")
        if not separator:
            raise InputError(f"--features: write '{item}' as FEATURE=NAME, or FEATURE=NAME+NAME to join several.")
        features[feature.strip()] = [name.strip() for name in observations.split("+") if name.strip()]
    return features


def _interpreter(workspace: WorkspaceFolder, task: str | None, manifest_file: Path | None) -> str | None:
    """Return the interpreter that will run the checkpoint, on the first of its tasks."""
    from simgate.policies.manifest import Manifest
    from simgate.tasks.registry import tasks_of
    from simgate.workspace import documents

    if manifest_file:
        task = documents.load(manifest_file, Manifest).split_by_task()[0].task
    if not task:
        return workspace.python
    tasks = tasks_of(workspace)
    return tasks[tasks.select(split_commas(task))[0]].python


def _default_name(path: Path) -> str:
    from simgate.policies.lerobot.pretrained import default_name

    return default_name(path) if path.is_dir() else path.stem


def _target_folder(workspace: WorkspaceFolder, name: str) -> Path:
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


def _choose_policy(
    workspace: WorkspaceFolder, path: Path, manifest_file: Path | None, options: dict[str, Any]
) -> "tuple[Path, Manifest | None]":
    """Return the file or folder to copy, and its manifest. Of a LeRobot training run, only the policy is copied."""
    from simgate.policies.content import MANIFEST
    from simgate.policies.kinds import Lerobot
    from simgate.policies.lerobot.pretrained import find_pretrained

    has_onnx_model = len(list(path.rglob("*.onnx"))) == 1  # That is the policy, unless --kind says otherwise.
    may_be_lerobot = options.get("kind") == Lerobot.name or not (options.keys() & {"kind", "entry"} or has_onnx_model)
    pretrained = find_pretrained(path) if may_be_lerobot and not (path / MANIFEST).is_file() else None
    if not pretrained:
        return path, _choose_manifest(workspace, path, manifest_file, options)
    if not manifest_file and not (pretrained / MANIFEST).is_file():
        options = options | {"kind": Lerobot.name}
    manifest = _choose_manifest(workspace, pretrained, manifest_file, options)
    return (path if manifest and manifest.kind != Lerobot.name else pretrained), manifest


def _choose_manifest(
    workspace: WorkspaceFolder, path: Path, manifest_file: Path | None, options: dict[str, Any]
) -> "Manifest | None":
    """Return the manifest to add the checkpoint with, or None if `path` brings its own."""
    from simgate.commands.checkpoint_options import manifest_from_options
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
    return manifest_from_options(workspace, path, options)
