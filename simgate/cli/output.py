"""A command's answer: one JSON document, or text for a person."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

import typer

from simgate.text import printable

AsJson = Annotated[bool, typer.Option("--json", help="Put one JSON document on stdout, and all else on stderr.")]

_COLOURS = {"ship": "green", "pass": "green", "hold": "red", "insufficient": "yellow", "warn": "yellow"}


def answer(as_json: bool, document: Mapping[str, object], lines: Iterable[str]) -> None:
    for line in lines:
        typer.echo(line, err=as_json)
    if as_json:
        # Indenting is for people, and takes seconds for a list of 10,000 files.
        print(json.dumps(document, indent=1 if sys.stdout.isatty() else None, allow_nan=False))


def painted(text: str, status: str) -> str:
    return typer.style(text, fg=_COLOURS.get(status), bold=True)


def hanging(label: str, text: str, width: int, status: str = "") -> str:
    """`text` beside a label, wrapped to the terminal."""
    room = max(min(shutil.get_terminal_size((120, 24)).columns, 120) - width - 2, 30)
    lines = textwrap.wrap(printable(text), room, break_long_words=False, break_on_hyphens=False)
    return f"  {painted(label.ljust(width), status)}" + f"\n  {' ' * width}".join(lines)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [[" ".join(printable(str(cell)).split()) for cell in row] for row in (headers, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in cells]
