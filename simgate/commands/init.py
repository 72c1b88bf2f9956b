"""`simgate init`: make a new workspace."""

import shlex
from pathlib import Path

from simgate.commands.output import CommandOutput


def init(folder: Path, *, empty: bool = False, example: str = "ur3") -> CommandOutput:
    """Make a new workspace in the folder, with the named example unless `empty` is set."""
    from simgate.workspace.scaffold import create_workspace

    create_workspace(folder.absolute(), empty, example)
    has_checkpoints = any(folder.glob("checkpoints/*/manifest.yaml"))
    hint = "    # It says what to add first." if empty or not has_checkpoints else ""
    lines = [
        f"Made a workspace in {folder}. Next:",
        f"  cd {shlex.quote(str(folder))}",
        f"  simgate run{hint}",
    ]
    return CommandOutput({"workspace": str(folder.resolve()), "example": not empty}, lines)
