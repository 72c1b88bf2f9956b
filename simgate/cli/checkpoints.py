"""The commands under `simgate checkpoints`."""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder

app = typer.Typer(help="List and add policy checkpoints.")


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        list_checkpoints(as_json)


@app.command("list")
def list_checkpoints(as_json: AsJson = False) -> None:
    """List the workspace's checkpoints, with their hashes."""
    from simgate.commands import checkpoints as commands

    show(as_json, commands.list_checkpoints(WorkspaceFolder.find()))


@app.command()
def add(
    address: Annotated[
        str,
        typer.Argument(
            metavar="PATH",
            help="A model, a Python file, a manifest or a folder, as a local path or an s3:// or models:/ address. "
            "For LeRobot, also a training run's folder, or an id on the Hugging Face Hub.",
        ),
    ],
    name: Annotated[
        str | None, typer.Option(help="The checkpoint's name. Default: the name of the file or folder.")
    ] = None,
    task: Annotated[
        str | None,
        typer.Option(help="The task that the policy does. For several: a binding of many, a glob pattern, or A,B."),
    ] = None,
    observations: Annotated[
        str | None, typer.Option(metavar="A,B", help="The observations that the policy takes, in order.")
    ] = None,
    features: Annotated[
        str | None,
        typer.Option(metavar="INPUT=A+B", help="The observations for a LeRobot policy's inputs. Default: by name."),
    ] = None,
    entry: Annotated[
        str | None, typer.Option(help="The policy's file within a folder, or FILE.py:NAME for a Python policy.")
    ] = None,
    kind: Annotated[
        str | None, typer.Option(help="The kind of policy, such as onnx. Default: chosen by the file's suffix.")
    ] = None,
    batched: Annotated[bool, typer.Option("--batched", help="The Python policy takes many episodes at once.")] = False,
    control_hz: Annotated[
        float | None, typer.Option(metavar="HZ", help="The control rate that the policy was trained at.")
    ] = None,
    action_mode: Annotated[
        str | None, typer.Option(metavar="MODE", help="What an action means: absolute, delta, velocity or effort.")
    ] = None,
    action_scale: Annotated[
        str | None,
        typer.Option(metavar="X,Y", help="The scale of the action: one number for all its values, or one for each."),
    ] = None,
    units: Annotated[str | None, typer.Option(metavar="A=m,B=rad", help="The unit of each observation.")] = None,
    manifest_file: Annotated[
        Path | None,
        typer.Option("--manifest", metavar="FILE", help="A manifest to use in place of the options that describe it."),
    ] = None,
    trained_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DATA", help="Its training data: a dataset's name, or the path of other data. May be repeated."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Copy a checkpoint into the workspace.

    The options describe the policy's inputs and outputs. A folder that has a manifest.yaml needs none of them.
    """
    from simgate.commands import checkpoints as commands

    output = commands.add(
        WorkspaceFolder.find(),
        address,
        name=name,
        task=task,
        observations=observations,
        features=features,
        entry=entry,
        kind=kind,
        batched=batched,
        control_hz=control_hz,
        action_mode=action_mode,
        action_scale=action_scale,
        units=units,
        manifest_file=manifest_file,
        trained_on=trained_on,
    )
    show(as_json, output)
