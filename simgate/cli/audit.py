"""The commands `simgate audit show`, `trace`, `verify`, `reproduce`, `export` and `sync`."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.options import DecisionArgument
from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder

app = typer.Typer(help="Inspect and verify the evidence behind decisions.", no_args_is_help=True)

TrustedKeysOption = Annotated[
    list[Path] | None,
    typer.Option("--key", metavar="FILE", help="Trust only the public key in this file. May be repeated."),
]


@app.command("show")
def show_decision(decision: DecisionArgument, keys: TrustedKeysOption = None, as_json: AsJson = False) -> None:
    """Show a decision and the evidence behind it.

    Exits with 10 if any of that evidence has been edited.
    """
    from simgate.commands import audit as commands

    show(as_json, commands.show(WorkspaceFolder.find(), decision, keys=keys))


@app.command()
def trace(
    name: Annotated[
        str,
        typer.Argument(
            metavar="ID",
            help="The id or name of an incident, checkpoint, scenario, hazard, dataset, trial, file, episode or "
            "decision.",
        ),
    ],
    kind: Annotated[
        str | None,
        typer.Option("--as", metavar="KIND", help="The kind of item, such as `scenario`, if two kinds share the name."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show where an item came from and what depends on it.

    For example, follow an incident to its scenarios, and on to the decisions that rest on them.
    """
    gc.set_threshold(100_000)  # The imports and records all stay alive, so collecting garbage is a waste.
    from simgate.commands import audit as commands

    show(as_json, commands.trace(WorkspaceFolder.find(), name, kind=kind))


@app.command()
def verify(
    archive: Annotated[
        Path | None,
        typer.Argument(metavar="[ARCHIVE]", help="An archive from `audit export`. Default: this workspace."),
    ] = None,
    keys: TrustedKeysOption = None,
    local: Annotated[bool, typer.Option("--local", help="Skip DVC's remote, the ledger's bucket and MLflow.")] = False,
    kept_only: Annotated[
        bool,
        typer.Option(
            "--kept-only", help="Check only the stored evidence, and allow edits to the working files since then."
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check that no evidence has been changed.

    Checks the file hashes, the signatures, the ledger's chain of records, and MLflow. If anything was changed, it names
    that and exits with 10.
    """
    from simgate.commands import audit as commands

    workspace = WorkspaceFolder.containing(must_run_simgate=True)
    show(as_json, commands.verify(workspace, archive, keys=keys, local=local, kept_only=kept_only))


@app.command()
def reproduce(
    decision: DecisionArgument,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Restore the inputs here, and leave them. Default: a temporary folder."),
    ] = None,
    no_rerun: Annotated[
        bool, typer.Option("--no-rerun", help="Run no episodes, and only judge the stored ones again.")
    ] = False,
    keys: TrustedKeysOption = None,
    as_json: AsJson = False,
) -> None:
    """Run a past decision again, and compare the results.

    Restores the decision's inputs from the evidence store first. Exits with 10 if the results differ.
    """
    from simgate.commands import audit as commands

    show(as_json, commands.reproduce(WorkspaceFolder.find(), decision, out=out, no_rerun=no_rerun, keys=keys))


@app.command()
def export(
    decisions: Annotated[
        list[str] | None, typer.Argument(metavar="[DECISION...]", help="The decisions to export. Default: all.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The archive to write. Default: a file in .simgate/exports.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write an archive of evidence for an auditor.

    The auditor checks it on another machine, against your public key, with `simgate audit verify ARCHIVE --key FILE`.
    """
    from simgate.commands import audit as commands

    show(as_json, commands.export(WorkspaceFolder.find(), decisions, out=out))


@app.command()
def sync(as_json: AsJson = False) -> None:
    """Bring the remote copies of the evidence up to date.

    Sends DVC's remote, the ledger's bucket and MLflow what they lack, and restores what was changed in MLflow.
    """
    from simgate.commands import audit as commands

    show(as_json, commands.sync(WorkspaceFolder.find()))
