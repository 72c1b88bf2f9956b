"""Say how each column of a table was understood."""

from dataclasses import dataclass

from simgate.fleet.layout import TableLayout
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.other_columns import violation_columns
from simgate.fleet.tables.base import Sheet
from simgate.system.text import short_list

_MAX_HEADER_CHARACTERS = 40
_MAX_LISTED_COLUMNS = 20


@dataclass(frozen=True)
class ColumnReading:
    """What one column was read as."""

    header: str
    read_as: str | None
    """A field, a score, a flag or a signal. It is None for a column that is not read."""
    because: str = ""


def column_readings(sheet: Sheet, layout: TableLayout, mapping: SourceMapping) -> list[ColumnReading]:
    """Return a reading for each column that has a header, in the table's order."""
    meanings: dict[int, tuple[str, str]] = {}
    if layout.kind == "trials":
        meanings |= dict.fromkeys(violation_columns(sheet, layout), ("violation", _why(False)))
    for name, indices in layout.columns.items():
        because = "inferred from its header and cells" if name in layout.inferred else _why(name in mapping.columns)
        meanings |= dict.fromkeys(indices, (name, because))
    for name, score in layout.scores.items():
        meanings[score.index] = (f"score {name}", _why(mapping.scores is not None))
    for index, _ in layout.flags:
        types = dict.fromkeys(flag.type for other, flag in layout.flags if other == index)
        meanings[index] = (f"flag of {', '.join(types)}", _why(bool(mapping.flags)))
    for index, channel in layout.signals.items():
        meanings[index] = (f"{channel.role} {channel.name} {channel.axis}".strip(), _why(mapping.signals is not None))
    return [
        ColumnReading(header, *meanings.get(index, (None, ""))) for index, header in enumerate(sheet.headers) if header
    ]


def _why(is_mapped: bool) -> str:
    return "the mapping" if is_mapped else "its header"


def unread_headers(readings: list[ColumnReading]) -> list[str]:
    """Return the headers of the columns that are not read, except the start conditions of a planned sheet."""
    is_planned = any(reading.read_as == "start_id" for reading in readings)
    headers = [reading.header for reading in readings if not reading.read_as]
    return [header for header in dict.fromkeys(headers) if not (is_planned and header.startswith("start "))]


def unread_note(headers: list[str], kind: str) -> str:
    """Return the sentence that names the columns which are not read."""
    treatment = "read only as text" if kind == "incidents" else "not read"
    listed = short_list([header[:_MAX_HEADER_CHARACTERS] for header in headers], _MAX_LISTED_COLUMNS)
    more = " --preview and --json name them all." if len(headers) > _MAX_LISTED_COLUMNS else ""
    return f"Columns {treatment}: {listed}.{more}"
