"""What `simgate init` does."""

import shlex
from pathlib import Path

from simgate.commands.answer import Answer


def init(folder: Path, *, empty: bool = False, example: str = "ur3") -> Answer:
    """Make a new workspace, with the example unless it is empty."""
    from simgate.scaffold import create_workspace

    create_workspace(folder.absolute(), empty, example)
    steps = [f"cd {shlex.quote(str(folder))}", "simgate run" + "    # It says what to add first." * empty]
    lines = [f"Made a workspace in {folder}. Next:", *(f"  {step}" for step in steps)]
    return Answer({"workspace": str(folder.resolve()), "example": not empty}, lines)
