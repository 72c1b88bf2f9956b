"""Read JSON Lines, and JSON documents that contain records."""

import json
from collections.abc import Iterator

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.tables.base import Recognise, Sheet
from simgate.fleet.tables.json_cells import NumberedRecord, Unreadable, sheet_of_records
from simgate.fleet.tables.json_shapes import find_tables
from simgate.fleet.tables.lines import TextFile

_COMMENT_MARKS = ("//", "#")


def _refuse_conflicting_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if members[key] != value:
                raise ValueError(f"the key '{key}' appears twice, with different values")
    return members


# Numbers stay as they were written, so that a long id or a time in nanoseconds loses no digit. The JSON readers of
# polars and pyarrow cannot do that: they turn the checkpoint 1.10 into 1.1, and refuse a whole file for one bad line.
_parse_json = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_refuse_conflicting_keys
).decode


def read_json(file: TextFile, recognise: Recognise) -> list[Sheet]:
    """Return the file's tables. JSON Lines are streamed, and any other document is loaded whole."""
    if _is_json_lines(file):
        return [sheet_of_records("", _records_of_lines(file))]
    document = _load_document(file)
    if not isinstance(document, list | dict):
        raise InputError("it holds a single JSON value, and no table.")
    return [sheet_of_records(table.name, enumerate(table.records(), 1)) for table in find_tables(document, recognise)]


def _is_json_lines(file: TextFile) -> bool:
    """Say whether one of the first two lines is a whole object, and not an item of a list that the first opens."""
    lines = (line for line in _lines_of_document(file) if line.strip())
    first = next(lines, "")
    second = next(lines, "")
    if not second or first.rstrip().endswith(("[", ":")):
        return False
    return _is_whole_object(first.lstrip()) or _is_whole_object(second)


def _lines_of_document(file: TextFile) -> Iterator[str]:
    """Yield the lines, with a blank one in place of each comment at the top."""
    lines = file.lines(limits.IN_MEMORY_BYTES)
    for line in lines:
        if line.strip() and not line.lstrip().startswith(_COMMENT_MARKS):
            yield line
            break
        yield "\n"
    yield from lines


def _is_whole_object(line: str) -> bool:
    return line.startswith("{") and isinstance(_parse_line(line), dict)


def _load_document(file: TextFile) -> object:
    limits.check(file.path.stat().st_size, limits.IN_MEMORY_BYTES, "bytes of JSON", "Save it as JSON Lines.")
    try:
        return _parse_json("".join(_lines_of_document(file)))
    except RecursionError as error:
        raise InputError(f"it is nested more than {limits.NESTING} deep.") from error
    except ValueError as error:
        raise InputError(f"it is not valid JSON: {error}.") from error


def _records_of_lines(file: TextFile) -> Iterator[NumberedRecord]:
    skips_empty_lines = file.has_doubled_line_ends()
    for number, line in enumerate(file.lines(), 1):
        if line != "\n" or not skips_empty_lines:
            yield number, _parse_line(line)


def _parse_line(line: str) -> object:
    """Return a line's value. A blank line or a comment is an empty record."""
    stripped = line.strip()
    if not stripped or stripped.startswith(_COMMENT_MARKS):
        return {}
    try:
        return _parse_json(stripped.removesuffix(","))
    except (ValueError, RecursionError) as error:
        problem = str(error).replace("line 1 ", "")
        return Unreadable(line, f"it is not valid JSON: {problem}")
