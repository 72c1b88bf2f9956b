"""Lay out text for a terminal."""

import shutil
import textwrap
from collections.abc import Iterable, Sequence

import typer

from simgate.system.text import printable

_COLOURS = {"ship": "green", "pass": "green", "hold": "red", "insufficient": "yellow", "warn": "yellow"}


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
