"""The command `simgate doctor`."""

import typer

from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def doctor(as_json: AsJson = False) -> None:
    """Check that this machine and workspace are ready.

    Tries the engines, rendering, the stores, and each task, checkpoint and policy server, and checks that episodes
    repeat. Exits with 2 if a check fails.
    """
    from simgate.commands import doctor as commands

    def print_line(line: str) -> None:
        typer.echo(line, err=as_json)

    show(as_json, commands.doctor(WorkspaceFolder.containing(must_run_simgate=True), on_line=print_line))
