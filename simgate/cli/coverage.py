"""The command `simgate dataset compare`."""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.ingest import SetOption, SourceOption
from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def compare(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="The synthetic dataset's name or folder.")],
    logs: Annotated[
        list[str],
        typer.Argument(
            metavar="LOG...", help="The real data: LeRobot datasets, or files, folders and s3:// addresses of logs."
        ),
    ],
    task: Annotated[
        list[str] | None,
        typer.Option(
            metavar="T", help="Compare only this task, binding of many or glob pattern. May be repeated. Default: all."
        ),
    ] = None,
    in_order: Annotated[
        bool,
        typer.Option(
            "--in-order", help="Pair a real dataset's values with the synthetic ones by position, and not by name."
        ),
    ] = False,
    match: Annotated[
        list[str] | None,
        typer.Option(metavar="REAL=SYNTHETIC", help="Pair a real channel with a synthetic one. May be repeated."),
    ] = None,
    source: SourceOption = None,
    assignments: SetOption = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The plot to write: .png, .svg or .pdf. Default: a file in .simgate/plots."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show where real logs lie outside a synthetic dataset.

    For each channel, counts the real samples with values that the dataset does not cover.
    """
    from simgate.commands import coverage as commands

    output = commands.compare(
        WorkspaceFolder.find(),
        dataset,
        logs,
        task=",".join(task or []),
        in_order=in_order,
        match=match,
        source=source,
        assignments=assignments,
        plot=plot,
    )
    show(as_json, output)
