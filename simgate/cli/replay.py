"""The command `simgate replay`."""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.options import EngineOption, SetFaultOption
from simgate.cli.output import AsJson, show
from simgate.workspace.folder import WorkspaceFolder


def replay(
    episode: Annotated[
        str,
        typer.Argument(
            metavar="EPISODE", help="The episode's key, as the report and `rollout` show it, or SCENARIO:INDEX."
        ),
    ],
    checkpoint: Annotated[
        str | None,
        typer.Option(
            metavar="C", help="The checkpoint to run. Default: the one that ran the key's episode, or the candidate."
        ),
    ] = None,
    assignments: SetFaultOption = None,
    off: Annotated[
        list[str] | None, typer.Option(metavar="FAULT", help="Switch off this fault, or `all`. May be repeated.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder for the video and plots. Default: one in .simgate/replays."),
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Run the episode even if its trajectory is stored.")] = False,
    engine: EngineOption = None,
    as_json: AsJson = False,
) -> None:
    """Run one episode again, and write a video and plots.

    Change a fault or switch it off to see what difference it makes, with all else equal.
    """
    from simgate.commands import replay as commands

    output = commands.replay(
        WorkspaceFolder.find(),
        episode,
        checkpoint=checkpoint,
        assignments=assignments,
        off=off,
        out=out,
        again=again,
        engine=engine,
    )
    show(as_json, output)
