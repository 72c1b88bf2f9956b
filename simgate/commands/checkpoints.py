"""What `simgate checkpoints` does."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simgate.commands.layout import table
from simgate.commands.options import listed
from simgate.commands.output import CommandOutput
from simgate.errors import InputError, SimgateError
from simgate.system.terminal import note
from simgate.system.text import some
from simgate.workspace.folder import WorkspaceFolder

if TYPE_CHECKING:
    from simgate.policies.checkpoints import Checkpoint
    from simgate.policies.manifest import Manifest

_KINDS = {".py": "python", ".pt": "torchscript", ".pth": "torchscript", ".jit": "torchscript"}


def _entry(checkpoint: "Checkpoint") -> dict[str, object]:
    manifest = checkpoint.manifest.model_dump(mode="json", include={"task", "kind", "description"}) | {
        "tasks": checkpoint.tasks,
        "trained_on": checkpoint.trained_on,
    }
    return {"name": checkpoint.name, "sha256": checkpoint.sha256, "folder": checkpoint.folder, **manifest}


def list_checkpoints(workspace: WorkspaceFolder) -> CommandOutput:
    """List them, with their hashes."""
    from simgate.policies.checkpoints import read_checkpoints

    found = read_checkpoints(workspace)
    rows = [
        (one.name, one.sha256[:12], ", ".join(one.tasks), one.manifest.kind, one.manifest.description) for one in found
    ]
    lines = table(("checkpoint", "sha256", "task", "kind", "description"), rows)
    return CommandOutput({"checkpoints": [_entry(checkpoint) for checkpoint in found]}, lines)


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
    """Copy a checkpoint into the workspace. A folder with a manifest.yaml needs no option."""
    from simgate.evidence.fetching import fetched
    from simgate.policies.checkpoints import add_checkpoint
    from simgate.policies.content import MANIFEST
    from simgate.policies.manifest import Manifest
    from simgate.workspace import documents

    stated = {
        "task": task,
        "observations": listed(observations),
        "entry": entry,
        "kind": kind,
        "batched": batched,
        "control_hz": control_hz,
        "action": {"mode": action_mode, "scale": listed(action_scale)} if action_mode or action_scale else None,
        "units": dict(item.partition("=")[::2] for item in listed(units)),
    }
    stated = {key: value for key, value in stated.items() if value or isinstance(value, float)}
    with fetched(address, workspace) as path:
        own = (path / MANIFEST).is_file() or path.suffix in (".yaml", ".yml")
        if (own or manifest_file) and stated:
            raise InputError(f"A {MANIFEST} says what these options would. Edit it, or leave them out.")
        manifest = (
            documents.load(manifest_file, Manifest)
            if manifest_file
            else None
            if own
            else _manifest(workspace, path, stated)
        )
        if manifest and ":/" in address:
            manifest = manifest.model_copy(update={"source": address})
        target = workspace.checkpoints / (name or (path.resolve().name if path.is_dir() else path.stem))
        if name and target.name != name:
            raise InputError(f"'{name}' is no valid name: it may not hold a slash.")
        added = add_checkpoint(path, target, workspace, manifest, _recorded(workspace, trained_on or []))
    _note_name(workspace, added)
    lines, versions = [f"Added {added.name} ({added.sha256[:12]}) in {added.folder}."], _tied(workspace, added)
    lines += [f"It was trained on {some(added.trained_on)}."] * bool(added.trained_on)
    return CommandOutput(
        _entry(added) | {"mlflow": versions}, [*lines, *(f"In MLflow it is {one}." for one in versions)]
    )


def _note_name(workspace: WorkspaceFolder, checkpoint: "Checkpoint") -> None:
    """Put on record what the name stands for, so that a later edit of the folder does not inherit its trials."""
    from simgate.fleet.store import FleetStore

    with workspace.lock("ingest"):
        store = FleetStore(workspace.fleet)
        store.note_names([checkpoint])
        store.commit()


def _recorded(workspace: WorkspaceFolder, data: list[str]) -> list[str]:
    if not data:
        return []
    from simgate.datasets.training import record_data

    return [record_data(workspace, one) for one in data]


def _tied(workspace: WorkspaceFolder, checkpoint: "Checkpoint") -> Sequence[str]:
    if not checkpoint.trained_on:
        return []
    from simgate.datasets.training import tie_in_mlflow

    try:
        return tie_in_mlflow(workspace, checkpoint)
    except SimgateError as error:
        note(f"It is not yet tied to its data in MLflow, which its first decision will do. {error}")
        return []


def _manifest(workspace: WorkspaceFolder, path: Path, stated: dict[str, Any]) -> "Manifest":
    from pydantic import ValidationError

    from simgate.policies.manifest import Manifest
    from simgate.tasks.registry import tasks_of
    from simgate.workspace.documents import explain

    if "task" not in stated:
        raise InputError(f"Say which task it does, with --task. Choose from: {', '.join(tasks_of(workspace))}.")
    spec, entry = tasks_of(workspace).find(stated["task"]).spec, stated.get("entry")
    if not entry and path.is_dir():
        if len(models := list(path.rglob("*.onnx"))) != 1:
            raise InputError("Say which file in the folder is the policy, with --entry.")
        entry = models[0].relative_to(path).as_posix()
    entry = entry or path.name
    if path.suffix == ".py" and ".py" not in entry:
        entry = f"{path.name}:{entry}"
    kind = stated.get("kind") or _KINDS.get(Path(entry.partition(":")[0]).suffix, "onnx")
    if "observations" not in stated and kind != "python" and not spec.ordered:
        widths = [f"{name} ({width})" for name, width in spec.observations.items()] + [
            f"{name} (an image)" for name in spec.images
        ]
        raise InputError(
            f"Say what its input holds, in order, with --observations. The task offers: {', '.join(widths)}."
        )
    try:
        return Manifest.model_validate(
            {"observations": list(spec.observations or spec.images)} | stated | {"kind": kind, "entry": entry}
        )
    except ValidationError as invalid:
        keys, message = next(explain(invalid))
        flag = "-".join(map(str, keys[: 1 + (keys[0] == "action")])).replace("_", "-")
        raise InputError(f"--{flag}: {message}") from invalid
