"""simgate init"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.output import AsJson, answer


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to make it.")],
    empty: Annotated[bool, typer.Option("--empty", help="Leave out the example.")] = False,
    example: Annotated[str, typer.Option(metavar="ur3|peg|aisle", help="Which built-in task it shows.")] = "ur3",
    as_json: AsJson = False,
) -> None:
    """Make a new workspace, with the example unless it is empty."""
    from simgate.scaffold import create_workspace

    create_workspace(folder.absolute(), empty, example)
    steps = [f"cd {shlex.quote(str(folder))}", "simgate run" + "    # It says what to add first." * empty]
    lines = [f"Made a workspace in {folder}. Next:", *(f"  {step}" for step in steps)]
    answer(as_json, {"workspace": str(folder.resolve()), "example": not empty}, lines)
