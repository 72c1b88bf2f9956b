"""The command `simgate init`."""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.output import AsJson, show

_EXAMPLE_HELP = (
    "The example to start from: ur3, peg or aisle, or one of the public benchmarks "
    "metaworld, gymnasium-robotics, robosuite, pusht and aloha."
)


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to make the workspace in.")],
    empty: Annotated[bool, typer.Option("--empty", help="Leave out the example.")] = False,
    example: Annotated[str, typer.Option(metavar="NAME", help=_EXAMPLE_HELP)] = "ur3",
    as_json: AsJson = False,
) -> None:
    """Make a new workspace.

    A workspace is a git repository of checkpoints, scenarios, settings and evidence. It starts with an example that is
    ready for `simgate run`. No existing file is overwritten.
    """
    from simgate.commands import init as commands

    show(as_json, commands.init(folder, empty=empty, example=example))
