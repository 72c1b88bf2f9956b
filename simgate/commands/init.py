"""What `simgate init` does."""

import shlex
from pathlib import Path

from simgate.commands.output import CommandOutput


def init(folder: Path, *, empty: bool = False, example: str = "ur3") -> CommandOutput:
    """Make a new workspace, with the example unless it is empty."""
    from simgate.workspace.scaffold import create_workspace

    create_workspace(folder.absolute(), empty, example)
    steps = [f"cd {shlex.quote(str(folder))}", "simgate run" + "    # It says what to add first." * empty]
    lines = [f"Made a workspace in {folder}. Next:", *(f"  {step}" for step in steps)]
    return CommandOutput({"workspace": str(folder.resolve()), "example": not empty}, lines)
