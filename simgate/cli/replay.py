"""simgate replay"""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.output import AsJson, show
from simgate.cli.run import EngineOption
from simgate.cli.sweep import DialsOption
from simgate.workspace.folder import WorkspaceFolder


def replay(
    episode: Annotated[
        str, typer.Argument(metavar="EPISODE", help="Its key, as the report and `rollout` show it, or SCENARIO:INDEX.")
    ],
    checkpoint: Annotated[
        str | None, typer.Option(metavar="C", help="Default: the one that ran the key, or the candidate.")
    ] = None,
    dials: DialsOption = None,
    off: Annotated[
        list[str] | None, typer.Option(metavar="FAULT", help="Switch a fault off, or `all`. May be repeated.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: below .simgate/replays.")] = None,
    again: Annotated[bool, typer.Option("--again", help="Run it, though its trajectory was kept.")] = False,
    engine: EngineOption = None,
    as_json: AsJson = False,
) -> None:
    """Run one episode again, into a video and plots."""
    from simgate.commands import replay as commands

    show(
        as_json,
        commands.replay(
            WorkspaceFolder.find(),
            episode,
            checkpoint=checkpoint,
            assignments=dials,
            off=off,
            out=out,
            again=again,
            engine=engine,
        ),
    )
