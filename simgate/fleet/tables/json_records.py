"""JSON Lines, and JSON documents that hold a list of objects. A nested key becomes a column such as `robot.id`."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.tables.base import Recognise, Row, Sheet, sheet_of_rows
from simgate.fleet.tables.lines import read_lines

Record = tuple[int, dict[str, str], str | None]
"""Its number, its cells by name, and its flaw."""
_TEXT = "(unreadable line)"


def _no_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found = dict(pairs)
    if len(found) < len(pairs) and (torn := [key for key, value in pairs if found[key] != value]):
        raise ValueError(f"the key '{torn[0]}' appears twice, with different values")
    return found


# Numbers stay as they were written, so that a long id or a time in nanoseconds loses no digit.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_no_repeats).decode


def read_json(path: Path, recognise: Recognise) -> list[Sheet]:
    lines = (line for line in read_lines(path, limits.IN_MEMORY_BYTES) if line.strip())
    first, second = next(lines, ""), next(lines, "")
    whole = second and any(line.startswith("{") and _line(0, line)[2] is None for line in (first.lstrip(), second))
    if whole and not first.rstrip().endswith("["):
        return [_sheet("", lambda: (_line(number, line) for number, line in enumerate(read_lines(path), 1)))]
    limits.check(path.stat().st_size, limits.IN_MEMORY_BYTES, "bytes of JSON", "Save it as JSON Lines.")
    try:
        document = _decode("".join(read_lines(path, limits.IN_MEMORY_BYTES)))
    except RecursionError as error:
        raise InputError(f"it is nested more than {limits.NESTING} deep.") from error
    except ValueError as error:
        raise InputError(f"it is not valid JSON: {error}.") from error
    if isinstance(document, list):
        return [_listed("", document, {})]
    if not isinstance(document, dict):
        raise InputError("it holds a single JSON value, and no table.")
    # Beside a list of records, plain values such as the checkpoint's name speak for every record.
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    shared = {key: value for key, value in document.items() if key not in lists}
    sheets = [_listed(key, value, shared) for key, value in lists.items() if isinstance(value[0], dict)]
    known = recognise(list(shared))
    return [sheet for sheet in sheets if not known or recognise(sheet.headers) > known] or [_listed("", [document], {})]


def _listed(name: str, items: list[object], shared: dict[str, object]) -> Sheet:
    records = [
        _record(number, shared | item if isinstance(item, dict) else item) for number, item in enumerate(items, 1)
    ]
    return _sheet(name, lambda: records)


def _line(number: int, line: str) -> Record:
    if not line.strip() or line.lstrip().startswith(("//", "#")):
        return number, {}, None
    try:
        return _record(number, _decode(line.strip().removesuffix(",")))
    except (ValueError, RecursionError) as error:
        return number, {_TEXT: line[:2000]}, f"it is not valid JSON: {str(error).replace('line 1 ', '')}"


def _record(number: int, item: object) -> Record:
    if not isinstance(item, dict):
        return number, {_TEXT: str(item)[:2000]}, "it is not a JSON object"
    cells: dict[str, str] = {}
    try:
        _flatten(item.items(), "", cells, 1)
    except ValueError as error:
        return number, cells, str(error)
    return number, cells, None


def _flatten(items: Iterable[tuple[object, object]], prefix: str, cells: dict[str, str], depth: int) -> None:
    if depth > limits.NESTING:
        raise ValueError(f"it is nested more than {limits.NESTING} deep")
    for key, value in items:
        if isinstance(value, dict | list):
            _flatten(
                value.items() if isinstance(value, dict) else enumerate(value), f"{prefix}{key}.", cells, depth + 1
            )
        else:
            cells[f"{prefix}{key}"] = "" if value is None else str(value).encode(errors="replace").decode()


def _sheet(name: str, records: Callable[[], Iterable[Record]]) -> Sheet:
    """A first pass finds the columns, since a key may first appear on the last line."""
    seen: dict[str, str] = {}
    for _, cells, _ in records():
        seen |= cells
        limits.check(len(seen), limits.COLUMNS, "columns", "Keep only those that matter.")
    headers = list(seen)

    def body() -> Iterator[Row]:
        return ((number, [cells.get(key, "") for key in headers], flaw) for number, cells, flaw in records())

    return sheet_of_rows(name, headers, body)
