"""simgate checkpoints"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simgate.cli.output import AsJson, answer, table
from simgate.errors import InputError

if TYPE_CHECKING:
    from simgate.policies.checkpoints import Checkpoint, Manifest

app = typer.Typer(help="The workspace's checkpoints.")


def _entry(checkpoint: "Checkpoint") -> dict[str, object]:
    manifest = checkpoint.manifest.model_dump(mode="json", include={"task", "kind", "description"})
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
    rows = [(one.name, one.sha256[:12], one.task, one.manifest.kind, one.manifest.description) for one in found]
    lines = table(("checkpoint", "sha256", "task", "kind", "description"), rows)
    answer(as_json, {"checkpoints": [_entry(checkpoint) for checkpoint in found]}, lines)


@app.command()
def add(
    path: Annotated[Path, typer.Argument(help="An ONNX file, a Python file, or a folder.")],
    name: Annotated[str | None, typer.Option(help="Default: the file's or the folder's.")] = None,
    task: Annotated[str | None, typer.Option(help="The task that it does.")] = None,
    observations: Annotated[str | None, typer.Option(metavar="A,B", help="What it takes, in order.")] = None,
    entry: Annotated[str | None, typer.Option(help="The file in a folder, or FILE.py:NAME for Python.")] = None,
    batched: Annotated[
        bool, typer.Option("--batched", help="The Python callable takes many episodes at once.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Copy a checkpoint into the workspace. A folder with a manifest.yaml needs no option."""
    from simgate.policies.checkpoints import add_checkpoint
    from simgate.policies.content import MANIFEST
    from simgate.workspace import Workspace

    workspace = Workspace.find()
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    own = (path / MANIFEST).is_file()
    if own and (task or observations or entry or batched):
        raise InputError(f"{path} has a {MANIFEST}, which says what these options would. Edit it, or leave them out.")
    manifest = None if own else _manifest(path, task, observations, entry, batched)
    target = workspace.checkpoints / (name or (path.resolve().name if path.is_dir() else path.stem))
    if name and target.name != name:
        raise InputError(f"'{name}' is no valid name: it may not hold a slash.")
    added = add_checkpoint(path, target, workspace.root, manifest)
    answer(as_json, _entry(added), [f"Added {added.name} ({added.sha256[:12]}) in {added.folder}."])


def _manifest(path: Path, task: str | None, observations: str | None, entry: str | None, batched: bool) -> "Manifest":
    from pydantic import ValidationError

    from simgate.documents import explain
    from simgate.policies.checkpoints import Manifest
    from simgate.tasks.registry import TASKS, find_task

    if task is None:
        raise InputError(f"Say which task it does, with --task. Choose from: {', '.join(TASKS)}.")
    offered = find_task(task).spec.observations
    if entry is None and path.is_dir():
        raise InputError("Say which file in the folder is the policy, with --entry.")
    entry = entry or path.name
    if path.suffix == ".py" and ".py" not in entry:
        entry = f"{path.name}:{entry}"
    kind = "python" if entry.partition(":")[0].endswith(".py") else "onnx"
    if observations is None and kind == "onnx":
        widths = ", ".join(f"{name} ({width})" for name, width in offered.items())
        widths += "".join(f", {name} (an image)" for name in find_task(task).spec.images)
        raise InputError(f"Say what its input holds, in order, with --observations. The task offers: {widths}.")
    names = [name.strip() for name in observations.split(",")] if observations else list(offered)
    try:
        return Manifest.model_validate(
            {"task": task, "kind": kind, "entry": entry, "observations": names, "batched": batched}
        )
    except ValidationError as invalid:
        keys, message = next(explain(invalid))
        raise InputError(f"--{keys[0]}: {message}") from invalid
