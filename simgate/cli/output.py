"""Print a command's output, as one JSON document or as text for a person."""

import json
import sys
from typing import Annotated

import typer

from simgate.commands.output import CommandOutput
from simgate.system.terminal import note

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout, and all else on stderr.")]


def show(as_json: bool, output: CommandOutput) -> None:
    """Print the output, and exit with its status if that is not 0."""
    for line in output.lines:
        typer.echo(line, err=as_json)
    if as_json:
        # Indenting is for people, and takes seconds for a list of 10,000 files.
        indent = 1 if sys.stdout.isatty() else None
        print(json.dumps(output.document, indent=indent, allow_nan=False))
    sys.stdout.flush()
    for error in output.errors:
        note(f"error: {error}")
    if output.exit_status:
        raise typer.Exit(output.exit_status)
