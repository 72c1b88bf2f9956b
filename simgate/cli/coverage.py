"""simgate dataset compare"""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.ingest import SetOption, SourceOption
from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def compare(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="Its name or its folder.")],
    logs: Annotated[
        list[str],
        typer.Argument(metavar="LOG...", help="LeRobot datasets, or files, folders and s3:// addresses of logs."),
    ],
    in_order: Annotated[
        bool, typer.Option("--in-order", help="A real dataset's values are ours, under other names.")
    ] = False,
    match: Annotated[
        list[str] | None, typer.Option(metavar="THEIRS=OURS", help="Pair two channels. May be repeated.")
    ] = None,
    source: SourceOption = None,
    assignments: SetOption = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Where to draw it: .png, .svg or .pdf.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show where real logs lie outside a synthetic dataset, channel by channel."""
    from simgate.commands import coverage as commands

    show(
        as_json,
        commands.compare(
            WorkspaceFolder.find(),
            dataset,
            logs,
            in_order=in_order,
            match=match,
            source=source,
            assignments=assignments,
            plot=plot,
        ),
    )
