"""simgate checkpoints"""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder

app = typer.Typer(help="The workspace's checkpoints.")


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_checkpoints(as_json)


@app.command("list")
def list_checkpoints(as_json: AsJson = False) -> None:
    """List them, with their hashes."""
    from simgate.commands import checkpoints as commands

    show(as_json, commands.list_checkpoints(WorkspaceFolder.find()))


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
    kind: Annotated[str | None, typer.Option(help="A policy kind. Default: by the file's suffix.")] = None,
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
    from simgate.commands import checkpoints as commands

    show(
        as_json,
        commands.add(
            WorkspaceFolder.find(),
            address,
            name=name,
            task=task,
            observations=observations,
            entry=entry,
            kind=kind,
            batched=batched,
            control_hz=control_hz,
            action_mode=action_mode,
            action_scale=action_scale,
            units=units,
            manifest_file=manifest_file,
            trained_on=trained_on,
        ),
    )
