"""simgate audit"""

import gc
from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder

DecisionArgument = Annotated[
    str, typer.Argument(metavar="DECISION", help="Its id, six digits of that id's hash, or `last`.")
]
Keys = Annotated[
    list[Path] | None, typer.Option("--key", metavar="FILE", help="Trust only this public key. May be repeated.")
]


app = typer.Typer(help="The evidence behind the decisions.", no_args_is_help=True)


@app.command("show")
def show_decision(decision: DecisionArgument, keys: Keys = None, as_json: AsJson = False) -> None:
    """Show a verdict and all that it rested on. Exits 10 if that has been edited."""
    from simgate.commands import audit as commands

    show(as_json, commands.show(WorkspaceFolder.find(), decision, keys=keys))


@app.command()
def trace(
    name: Annotated[
        str,
        typer.Argument(
            metavar="ID", help="An incident, checkpoint, scenario, hazard, dataset, trial, file, episode or decision."
        ),
    ],
    kind: Annotated[
        str | None, typer.Option("--as", metavar="KIND", help="Where two kinds of thing share the name.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Follow one thing to all that it came from, and all that rests on it."""
    gc.set_threshold(100_000)  # Its imports and records all stay alive, so collecting is a waste.
    from simgate.commands import audit as commands

    show(as_json, commands.trace(WorkspaceFolder.find(), name, kind=kind))


@app.command()
def verify(
    archive: Annotated[
        Path | None, typer.Argument(metavar="[ARCHIVE]", help="From `audit export`. Default: the workspace.")
    ] = None,
    keys: Keys = None,
    local: Annotated[bool, typer.Option("--local", help="Leave out DVC's remote, the bucket and MLflow.")] = False,
    kept_only: Annotated[
        bool, typer.Option("--kept-only", help="Allow edits to the working files since the last decision.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check the hashes, the signatures, the chain and MLflow. Exits 10, and names what was changed."""
    from simgate.commands import audit as commands

    show(
        as_json,
        commands.verify(WorkspaceFolder.around(ours=True), archive, keys=keys, local=local, kept_only=kept_only),
    )


@app.command()
def reproduce(
    decision: DecisionArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Restore it there, and leave it. Default: a scratch folder.")
    ] = None,
    no_rerun: Annotated[bool, typer.Option("--no-rerun", help="Only judge the stored episodes again.")] = False,
    keys: Keys = None,
    as_json: AsJson = False,
) -> None:
    """Restore a decision's inputs, run it again and compare. Exits 10 if it comes out otherwise."""
    from simgate.commands import audit as commands

    show(as_json, commands.reproduce(WorkspaceFolder.find(), decision, out=out, no_rerun=no_rerun, keys=keys))


@app.command()
def export(
    decisions: Annotated[list[str] | None, typer.Argument(metavar="[DECISION...]", help="Default: all.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: below .simgate/exports.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write one archive that verifies on another machine, against a public key."""
    from simgate.commands import audit as commands

    show(as_json, commands.export(WorkspaceFolder.find(), decisions, out=out))


@app.command()
def sync(as_json: AsJson = False) -> None:
    """Bring DVC's remote, the bucket and MLflow up to the ledger, and put back what was changed in MLflow."""
    from simgate.commands import audit as commands

    show(as_json, commands.sync(WorkspaceFolder.find()))
