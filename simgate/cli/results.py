"""The command `simgate results import`."""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.ingest import SetOption, SourceOption
from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder

app = typer.Typer(help="Use results from a simulator that simgate does not run.", no_args_is_help=True)


@app.command("import")
def import_(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A table with a row for each episode or task, or the JSON of LeRobot or vla-evaluation-harness.",
        ),
    ],
    task: Annotated[str | None, typer.Option(metavar="T", help="The task of rows that name none.")] = None,
    checkpoint: Annotated[str | None, typer.Option(metavar="C", help="The checkpoint of rows that name none.")] = None,
    condition: Annotated[
        str | None, typer.Option(metavar="NAME", help="The condition of rows that name none. Default: nominal.")
    ] = None,
    simulator: Annotated[
        str | None, typer.Option(metavar="NAME", help="The simulator's name and version, for the record.")
    ] = None,
    source: SourceOption = None,
    assignments: SetOption = None,
    as_json: AsJson = False,
) -> None:
    """Import episodes from another simulator.

    Also writes the tasks, checkpoints and scenarios that the file names and the workspace lacks.
    """
    from simgate.commands import results as commands

    output = commands.import_(
        WorkspaceFolder.find(),
        path,
        task=task,
        checkpoint=checkpoint,
        condition=condition,
        simulator=simulator,
        source=source,
        assignments=assignments,
    )
    show(as_json, output)
