"""Print a command's answer: one JSON document, or text for a person."""

import json
import sys
from typing import Annotated

import typer

from simgate.commands.output import CommandOutput
from simgate.system.terminal import note

AsJson = Annotated[bool, typer.Option("--json", help="Put one JSON document on stdout, and all else on stderr.")]


def show(as_json: bool, answer: CommandOutput) -> None:
    """Print it, and exit with its status."""
    for line in answer.lines:
        typer.echo(line, err=as_json)
    if as_json:
        # Indenting is for people, and takes seconds for a list of 10,000 files.
        print(json.dumps(answer.document, indent=1 if sys.stdout.isatty() else None, allow_nan=False))
    sys.stdout.flush()
    for error in answer.errors:
        note(f"error: {error}")
    if answer.exit_status:
        raise typer.Exit(answer.exit_status)
