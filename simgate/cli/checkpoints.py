"""simgate checkpoints"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from simgate.cli.options import listed
from simgate.cli.output import AsJson, answer, table
from simgate.errors import InputError, SimgateError
from simgate.terminal import note
from simgate.text import some

if TYPE_CHECKING:
    from simgate.policies.checkpoints import Checkpoint
    from simgate.policies.manifest import Manifest
    from simgate.workspace import Workspace

_KINDS = {".py": "python", ".pt": "torchscript", ".pth": "torchscript", ".jit": "torchscript"}

app = typer.Typer(help="The workspace's checkpoints.")


def _entry(checkpoint: "Checkpoint") -> dict[str, object]:
    manifest = checkpoint.manifest.model_dump(mode="json", include={"task", "kind", "description"}) | {
        "tasks": checkpoint.tasks,
        "trained_on": checkpoint.trained_on,
    }
    return {"name": checkpoint.name, "sha256": checkpoint.sha256, "folder": checkpoint.folder, **manifest}


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_checkpoints(as_json)


@app.command("list")
def list_checkpoints(as_json: AsJson = False) -> None:
    """List them, with their hashes."""
    from simgate.policies.checkpoints import read_checkpoints
    from simgate.workspace import Workspace

    workspace = Workspace.find()
    found = read_checkpoints(workspace.checkpoints, workspace.root)
    rows = [
        (one.name, one.sha256[:12], ", ".join(one.tasks), one.manifest.kind, one.manifest.description) for one in found
    ]
    lines = table(("checkpoint", "sha256", "task", "kind", "description"), rows)
    answer(as_json, {"checkpoints": [_entry(checkpoint) for checkpoint in found]}, lines)


@app.command()
def add(
    address: Annotated[
        str,
        typer.Argument(
            metavar="PATH", help="A model, a Python file, a manifest or a folder: here, in s3:// or in models:/."
        ),
    ],
    name: Annotated[str | None, typer.Option(help="Default: the file's or the folder's.")] = None,
    task: Annotated[str | None, typer.Option(help="The task that it does.")] = None,
    observations: Annotated[str | None, typer.Option(metavar="A,B", help="What it takes, in order.")] = None,
    entry: Annotated[str | None, typer.Option(help="The file in a folder, or FILE.py:NAME for Python.")] = None,
    batched: Annotated[
        bool, typer.Option("--batched", help="The Python callable takes many episodes at once.")
    ] = False,
    control_hz: Annotated[float | None, typer.Option(metavar="HZ", help="The rate that it was trained at.")] = None,
    action_mode: Annotated[
        str | None, typer.Option(metavar="MODE", help="absolute, delta, velocity or effort.")
    ] = None,
    action_scale: Annotated[
        str | None, typer.Option(metavar="X,Y", help="One for all values, or one for each.")
    ] = None,
    units: Annotated[str | None, typer.Option(metavar="A=m,B=rad", help="Of what it takes.")] = None,
    manifest_file: Annotated[
        Path | None, typer.Option("--manifest", metavar="FILE", help="In place of the options above.")
    ] = None,
    trained_on: Annotated[
        list[str] | None,
        typer.Option(metavar="DATA", help="A dataset's name, or the path of other data. May be repeated."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Copy a checkpoint into the workspace. A folder with a manifest.yaml needs no option."""
    from simgate import documents
    from simgate.evidence.fetching import fetched
    from simgate.policies.checkpoints import add_checkpoint
    from simgate.policies.content import MANIFEST
    from simgate.policies.manifest import Manifest
    from simgate.workspace import Workspace

    workspace = Workspace.find()
    stated = {
        "task": task,
        "observations": listed(observations),
        "entry": entry,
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
            documents.load(manifest_file, Manifest) if manifest_file else None if own else _manifest(path, stated)
        )
        if manifest and ":/" in address:
            manifest = manifest.model_copy(update={"source": address})
        target = workspace.checkpoints / (name or (path.resolve().name if path.is_dir() else path.stem))
        if name and target.name != name:
            raise InputError(f"'{name}' is no valid name: it may not hold a slash.")
        added = add_checkpoint(path, target, workspace.root, manifest, _recorded(workspace, trained_on or []))
    _note_name(workspace, added)
    lines, versions = [f"Added {added.name} ({added.sha256[:12]}) in {added.folder}."], _tied(workspace, added)
    lines += [f"It was trained on {some(added.trained_on)}."] * bool(added.trained_on)
    answer(as_json, _entry(added) | {"mlflow": versions}, [*lines, *(f"In MLflow it is {one}." for one in versions)])


def _note_name(workspace: "Workspace", checkpoint: "Checkpoint") -> None:
    """Put on record what the name stands for, so that a later edit of the folder does not inherit its trials."""
    from simgate.fleet.store import FleetStore

    with workspace.lock("ingest"):
        store = FleetStore(workspace.fleet)
        store.note_names([checkpoint])
        store.commit()


def _recorded(workspace: "Workspace", data: list[str]) -> list[str]:
    if not data:
        return []
    from simgate.datasets.training import record_data

    return [record_data(workspace, one) for one in data]


def _tied(workspace: "Workspace", checkpoint: "Checkpoint") -> Sequence[str]:
    if not checkpoint.trained_on:
        return []
    from simgate.datasets.training import tie_in_mlflow

    try:
        return tie_in_mlflow(workspace, checkpoint)
    except SimgateError as error:
        note(f"It is not yet tied to its data in MLflow, which its first decision will do. {error}")
        return []


def _manifest(path: Path, stated: dict[str, Any]) -> "Manifest":
    from pydantic import ValidationError

    from simgate.documents import explain
    from simgate.policies.manifest import Manifest
    from simgate.tasks.registry import TASKS, find_task

    if "task" not in stated:
        raise InputError(f"Say which task it does, with --task. Choose from: {', '.join(TASKS)}.")
    spec, entry = find_task(stated["task"]).spec, stated.get("entry")
    if not entry and path.is_dir():
        if len(models := list(path.rglob("*.onnx"))) != 1:
            raise InputError("Say which file in the folder is the policy, with --entry.")
        entry = models[0].relative_to(path).as_posix()
    entry = entry or path.name
    if path.suffix == ".py" and ".py" not in entry:
        entry = f"{path.name}:{entry}"
    kind = _KINDS.get(Path(entry.partition(":")[0]).suffix, "onnx")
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
