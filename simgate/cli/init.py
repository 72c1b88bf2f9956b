"""simgate init"""

from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.output import AsJson, show


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to make it.")],
    empty: Annotated[bool, typer.Option("--empty", help="Leave out the example.")] = False,
    example: Annotated[str, typer.Option(metavar="ur3|peg|aisle", help="Which built-in task it shows.")] = "ur3",
    as_json: AsJson = False,
) -> None:
    """Make a new workspace, with the example unless it is empty."""
    from simgate.commands import init as commands

    show(as_json, commands.init(folder, empty=empty, example=example))
