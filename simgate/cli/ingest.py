"""The arguments of `simgate ingest`."""

from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder

SourceOption = Annotated[str | None, typer.Option(metavar="MAPPING", help="A mapping, by its name or its file.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Supply what the files lack, as in checkpoint=v2."),
]


def ingest(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders or s3:// addresses.")],
    kind: Annotated[
        str | None, typer.Option("--as", metavar="incidents|trials|log", help="What the files contain.")
    ] = None,
    source: SourceOption = None,
    assignments: SetOption = None,
    dismiss: Annotated[
        str | None,
        typer.Option(
            metavar="REASON",
            help="Give up on what cannot be read or attributed in these files. Decisions show the reason.",
        ),
    ] = None,
    preview: Annotated[
        bool, typer.Option("--preview", help="Show how each column and the first rows would be read. Change nothing.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Ingest incidents, trials and logs."""
    from simgate.commands import ingest as commands

    workspace = WorkspaceFolder.find()
    output = commands.ingest(
        workspace, paths, kind=kind, source=source, assignments=assignments, dismiss=dismiss, preview=preview
    )
    show(as_json, output)
