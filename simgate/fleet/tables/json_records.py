"""Read JSON Lines, and JSON documents that contain a list of objects.

A nested key becomes a column such as `robot.id`.
"""

import json
from collections.abc import Callable, Iterable, Iterator

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.tables.base import Recognise, Row, Sheet, sheet_of_rows
from simgate.fleet.tables.lines import TextFile

_Record = tuple[int, dict[str, str], str | None]
"""A record's number, its cells by column name, and its flaw."""

_UNREADABLE_COLUMN = "(unreadable line)"
_UNREADABLE_CHARACTERS = 2000
"""How much of an unreadable record is retained for the quarantine."""


def _refuse_conflicting_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if members[key] != value:
                raise ValueError(f"the key '{key}' appears twice, with different values")
    return members


# Numbers stay as they were written, so that a long id or a time in nanoseconds loses no digit.
_parse_json = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_refuse_conflicting_keys
).decode


def read_json(file: TextFile, recognise: Recognise) -> list[Sheet]:
    """Return the file's tables. JSON Lines are streamed, and any other document is loaded whole."""
    if _is_json_lines(file):
        return [_sheet_of_records("", lambda: _records_of_lines(file))]
    document = _load_document(file)
    if isinstance(document, list):
        return [_sheet_of_list("", document, shared={})]
    if isinstance(document, dict):
        return _sheets_of_object(document, recognise)
    raise InputError("it holds a single JSON value, and no table.")


def _is_json_lines(file: TextFile) -> bool:
    """Say whether one of the first two lines is a whole object, and not an item of a list that the first opens."""
    lines = (line for line in file.lines(limits.IN_MEMORY_BYTES) if line.strip())
    first = next(lines, "")
    second = next(lines, "")
    if not second or first.rstrip().endswith("["):
        return False
    return _is_whole_object(first.lstrip()) or _is_whole_object(second)


def _is_whole_object(line: str) -> bool:
    if not line.startswith("{"):
        return False
    _, _, flaw = _record_of_line(0, line)
    return flaw is None


def _load_document(file: TextFile) -> object:
    limits.check(file.path.stat().st_size, limits.IN_MEMORY_BYTES, "bytes of JSON", "Save it as JSON Lines.")
    try:
        return _parse_json("".join(file.lines(limits.IN_MEMORY_BYTES)))
    except RecursionError as error:
        raise InputError(f"it is nested more than {limits.NESTING} deep.") from error
    except ValueError as error:
        raise InputError(f"it is not valid JSON: {error}.") from error


def _sheets_of_object(document: dict[str, object], recognise: Recognise) -> list[Sheet]:
    """Return a sheet for each list of records in the object, or else the object itself as a single record.

    Plain values beside a list, such as the checkpoint's name, apply to each of its records. Where those values are
    known columns, a list counts only if it adds a known column.
    """
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    shared = {key: value for key, value in document.items() if key not in lists}
    sheets = [_sheet_of_list(key, items, shared) for key, items in lists.items() if isinstance(items[0], dict)]
    known_in_shared = recognise(list(shared))
    if known_in_shared:
        sheets = [sheet for sheet in sheets if recognise(sheet.headers) > known_in_shared]
    return sheets or [_sheet_of_list("", [document], shared={})]


def _sheet_of_list(name: str, items: list[object], shared: dict[str, object]) -> Sheet:
    records = []
    for number, item in enumerate(items, 1):
        if isinstance(item, dict):
            item = shared | item
        records.append(_record_of_item(number, item))
    return _sheet_of_records(name, lambda: records)


def _sheet_of_records(name: str, read_records: Callable[[], Iterable[_Record]]) -> Sheet:
    """Build a sheet. A first pass finds the columns, since a key may first appear on the last line."""
    columns: dict[str, str] = {}
    for _, cells, _ in read_records():
        columns |= cells
        limits.check(len(columns), limits.COLUMNS, "columns", "Keep only those that matter.")
    headers = list(columns)

    def read_rows() -> Iterator[Row]:
        for number, cells, flaw in read_records():
            yield number, [cells.get(header, "") for header in headers], flaw

    return sheet_of_rows(name, headers, read_rows)


def _records_of_lines(file: TextFile) -> Iterator[_Record]:
    for number, line in enumerate(file.lines(), 1):
        yield _record_of_line(number, line)


def _record_of_line(number: int, line: str) -> _Record:
    stripped = line.strip()
    if not stripped or stripped.startswith(("//", "#")):
        return number, {}, None
    try:
        return _record_of_item(number, _parse_json(stripped.removesuffix(",")))
    except (ValueError, RecursionError) as error:
        problem = str(error).replace("line 1 ", "")
        return number, {_UNREADABLE_COLUMN: line[:_UNREADABLE_CHARACTERS]}, f"it is not valid JSON: {problem}"


def _record_of_item(number: int, item: object) -> _Record:
    if not isinstance(item, dict):
        return number, {_UNREADABLE_COLUMN: str(item)[:_UNREADABLE_CHARACTERS]}, "it is not a JSON object"
    cells: dict[str, str] = {}
    try:
        _flatten_into(cells, item.items(), prefix="", depth=1)
    except ValueError as error:
        return number, cells, str(error)
    return number, cells, None


def _flatten_into(cells: dict[str, str], members: Iterable[tuple[object, object]], prefix: str, depth: int) -> None:
    if depth > limits.NESTING:
        raise ValueError(f"it is nested more than {limits.NESTING} deep")
    for key, value in members:
        name = f"{prefix}{key}"
        if isinstance(value, dict):
            _flatten_into(cells, value.items(), f"{name}.", depth + 1)
        elif isinstance(value, list):
            _flatten_into(cells, enumerate(value), f"{name}.", depth + 1)
        elif value is None:
            cells[name] = ""
        else:
            # JSON can spell half of a surrogate pair, which polars cannot store.
            cells[name] = str(value).encode(errors="replace").decode()
