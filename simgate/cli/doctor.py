"""The command `simgate doctor`."""

from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def doctor(
    engine: Annotated[
        str | None,
        typer.Option(
            metavar="E",
            help="Check only this engine, in depth: isaaclab, mujoco or gymnasium. That covers each fault's effect, "
            "repeatability, and on Isaac Lab the share of bare `env.step`.",
        ),
    ] = None,
    batch: Annotated[
        int | None,
        typer.Option(metavar="N", help="The number of environments at which Isaac Lab is timed. Default: a rollout's."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check that this machine and workspace are ready.

    Tries the engines, rendering, the stores, and each task, checkpoint and policy server, and checks that episodes
    repeat. Exits with 2 if a check fails.
    """
    from simgate.commands import doctor as commands

    def print_line(line: str) -> None:
        typer.echo(line, err=as_json)

    workspace = WorkspaceFolder.containing(must_run_simgate=True)
    show(as_json, commands.doctor(workspace, engine=engine, batch=batch, on_line=print_line))
