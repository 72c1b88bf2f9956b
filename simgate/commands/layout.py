"""Lay out text for a terminal."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence

import typer

from simgate.system.text import printable

STATUS_WIDTH = 14
"""The width of a label that is a check's status."""

_COLOURS = {"ship": "green", "pass": "green", "hold": "red", "insufficient": "yellow", "warn": "yellow"}
_MAX_COLUMNS = 120
_MIN_TEXT_WIDTH = 30
_INDENT = "  "


def highlight(text: str, status: str = "") -> str:
    """Return the text in bold, and in the colour of a verdict or a check's status if one is given."""
    return typer.style(text, fg=_COLOURS.get(status), bold=True)


def labelled(label: str, text: str, label_width: int, status: str = "") -> str:
    """Return an indented, highlighted label with the text beside it, wrapped to the terminal's width."""
    columns = min(shutil.get_terminal_size((_MAX_COLUMNS, 24)).columns, _MAX_COLUMNS)
    text_width = max(columns - label_width - len(_INDENT), _MIN_TEXT_WIDTH)
    lines = textwrap.wrap(printable(text), text_width, break_long_words=False, break_on_hyphens=False)
    line_break = "\n" + _INDENT + " " * label_width
    return _INDENT + highlight(label.ljust(label_width), status) + line_break.join(lines)


def check_line(status: str, reason: str) -> str:
    """Return the line for one of the gate's checks."""
    label = "n/a" if status == "not_applicable" else status
    return labelled(label, reason, STATUS_WIDTH, status)


def status_totals(statuses: Iterable[str]) -> str:
    """Return the line that counts the checks by status, such as `Checks: 1 hold, 12 pass`."""
    totals = Counter(status.replace("_", " ") for status in statuses)
    return "Checks: " + ", ".join(f"{total} {status}" for status, total in totals.items())


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Return the lines of a table with left-aligned columns."""
    text_rows = [[_cell_text(cell) for cell in row] for row in (headers, *rows)]
    widths = [max(map(len, column)) for column in zip(*text_rows, strict=True)]
    lines = []
    for row in text_rows:
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join(padded).rstrip())
    return lines


def _cell_text(cell: object) -> str:
    return " ".join(printable(str(cell)).split())
