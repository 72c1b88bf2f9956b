"""simgate doctor"""

import typer

from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def doctor(as_json: AsJson = False) -> None:
    """Check the engines, rendering, the stores, and each task, checkpoint and policy server."""
    from simgate.commands import doctor as commands

    show(
        as_json, commands.doctor(WorkspaceFolder.around(ours=True), on_line=lambda line: typer.echo(line, err=as_json))
    )
