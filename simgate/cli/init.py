"""simgate init"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from simgate.cli.output import AsJson, answer


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to make it.")],
    empty: Annotated[bool, typer.Option("--empty", help="Leave out the example.")] = False,
    as_json: AsJson = False,
) -> None:
    """Make a new workspace, with the example unless it is empty."""
    from simgate.scaffold import create_workspace

    create_workspace(folder.absolute(), empty)
    steps = ["simgate checkpoints add POLICY.onnx --task TASK --observations A,B", "write a scenario in scenarios/"]
    steps = [f"cd {shlex.quote(str(folder))}", *([*steps, "simgate ingest TRIALS.csv"] if empty else []), "simgate run"]
    lines = [f"Made a workspace in {folder}. Next:", *(f"  {step}" for step in steps)]
    answer(as_json, {"workspace": str(folder.resolve()), "example": not empty}, lines)
