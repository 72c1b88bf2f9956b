"""Find the records of a JSON document, whether they are listed, keyed, or saved by column as pandas does.

An object of objects may be many records, the columns of a table, or the parts of one report. The names that the caller
recognises tell these apart.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from simgate.fleet.tables.base import Recognise
from simgate.fleet.tables.json_cells import Unreadable
from simgate.system.text import slug

JsonObject = dict[str, Any]

RECORD_KEY = "record key"
"""The column of the records' keys. It is the last of the usual headers of an id, so a record's own id comes first."""

_LISTS_OF_RECORDS = frozenset({"incidents", "reports", "tickets", "trials", "episodes", "rollouts", "runs", "records"})
_COLUMN_OF_KEYS = {"tasks": "task", "robots": "robot", "checkpoints": "checkpoint", "policies": "checkpoint"}
"""What the keys under such a name are, in place of ids."""
_OUTCOMES = frozenset({"success", "successes", "success-rate", "outcome", "result"})
_OUTCOMES_AND_EVENTS = _OUTCOMES | {"description", "narrative", "summary", "what-happened", "type", "code", "severity"}
"""An object with a plain value under one of these names is a record in its own right."""
_TIME_KEY = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.Z+-]*)?|1[4-9]\d{8}(\.\d+|\d{3}|\d{6}|\d{9})?"
_COUNTING_KEY = r"(?i)(run|row|record|item|entry|test|case|event)[ _#-]*\d+"
"""Such a key starts again in each file, so as an id it would let one file's reports replace another's."""
_SAMPLED_RECORDS = 50
_SAMPLED_NAMES = 2000
_MAX_WRAPPERS = 3


@dataclass(frozen=True)
class JsonTable:
    """Some records, with the values beside them that apply to each, such as the checkpoint's name."""

    name: str
    items: Sequence[object]
    shared: JsonObject = field(default_factory=dict)

    def records(self) -> Iterable[object]:
        """Return the items with the shared values."""
        if not self.shared:
            return self.items
        return (self.shared | item if isinstance(item, dict) else item for item in self.items)


def find_tables(document: list[Any] | JsonObject, recognise: Recognise) -> list[JsonTable]:
    """Return the document's tables. An object in which there is none is a single record."""
    if isinstance(document, list):
        return [JsonTable("", _records_under_header(document, recognise) or document)]
    pandas_table = _pandas_table(document)
    if pandas_table:
        return [pandas_table]

    listed = _listed_tables(document)
    known_in_shared = recognise([key for key, value in document.items() if not _is_filled_list(value)][:_SAMPLED_NAMES])
    informative = [table for table in listed if recognise(_all_names(table)) > known_in_shared]
    if informative:
        return informative if known_in_shared else listed
    tables = _TableSearch(document, recognise).tables_in(document, name="", shared={}, depth=0)
    if not tables and not known_in_shared:
        tables = listed
    return tables or [JsonTable("", [document])]


def _listed_tables(document: JsonObject) -> list[JsonTable]:
    lists = {key: value for key, value in document.items() if _is_filled_list(value)}
    shared = {key: value for key, value in document.items() if key not in lists}
    return [JsonTable(key, items, shared) for key, items in lists.items() if isinstance(items[0], dict)]


class _TableSearch:
    """Looks for records that are keyed, saved by column, or further down. It leaves a single report whole."""

    def __init__(self, document: JsonObject, recognise: Recognise) -> None:
        self._recognise = recognise
        self._known_in_one_record = recognise(_names_in([document]))

    def tables_in(self, parent: JsonObject, name: str, shared: JsonObject, depth: int) -> list[JsonTable]:
        """Return the tables in the object under `name`. `shared` has the values that lie around that object."""
        for table in self._readings_of(parent, name):
            around = replace(table, name=name, shared=_without_id(shared | table.shared))
            if self._is_table(around):
                return [around]
        if depth == _MAX_WRAPPERS or len(parent) > _SAMPLED_RECORDS:
            return []

        def search(key: str, beside: JsonObject) -> list[JsonTable]:
            value = parent[key]
            path = _path(name, key)
            if isinstance(value, dict):
                return self.tables_in(value, path, shared | beside, depth + 1)
            if not _is_filled_list(value):
                return []
            is_listed = isinstance(value[0], dict) and depth > 0
            items = value if is_listed else _records_under_header(value, self._recognise)
            table = JsonTable(path, items, _without_id(shared | beside))
            return [table] if self._is_table(table) else []

        # A second pass gives each table the values beside it, now that the other tables are known.
        plain_values = {key: value for key, value in parent.items() if not isinstance(value, dict | list)}
        wrappers = [key for key in parent if search(key, plain_values)]
        beside = {key: value for key, value in parent.items() if key not in wrappers and not _is_filled_list(value)}
        tables = [table for key in wrappers for table in search(key, beside)]
        if not tables:
            return []
        # The other lists are sheets too, so that they are named if they go unread.
        other_lists = [table for table in _listed_tables(parent) if table.name not in wrappers]
        return tables + [JsonTable(_path(name, table.name), table.items, shared | beside) for table in other_lists]

    def _readings_of(self, parent: JsonObject, name: str) -> Iterator[JsonTable]:
        """Yield each way in which the object's own members may be a table."""
        pandas_table = _pandas_table(parent)
        if pandas_table:
            yield pandas_table
        objects = {key: value for key, value in parent.items() if isinstance(value, dict)}
        others = {key: value for key, value in parent.items() if key not in objects}
        known_outside = self._recognise(list(islice(objects, _SAMPLED_RECORDS)))
        common_keys = _common_keys(objects)
        known_inside = self._recognise(common_keys)
        # The lone key of {"incident": {...}} is no id.
        has_numbered_key = len(parent) == 1 and any(re.search(r"\d", key) for key in objects)
        has_keys = len(objects) > 1 or _is_named_for_records(name) or has_numbered_key
        is_keyed = common_keys and has_keys and (known_inside > known_outside or not known_outside)

        if any(_is_named_for_records(key) and _contains_objects(value) for key, value in objects.items()):
            return
        if common_keys and known_outside and not known_inside and len(objects) > 1:
            yield JsonTable("", _records_of_columns(objects, name), others)
        elif is_keyed and name:
            yield JsonTable("", _with_keys(list(parent), list(parent.values()), name))
        elif is_keyed:
            yield JsonTable("", _with_keys(list(objects), list(objects.values()), name), others)
        yield from self._table_of_lists(parent)

    def _table_of_lists(self, parent: JsonObject) -> Iterator[JsonTable]:
        """Yield the table whose columns are the object's lists, if those with known names are of one length."""
        lists = {key: value for key, value in islice(parent.items(), _SAMPLED_NAMES) if _is_filled_list(value)}
        known_lists = {key: value for key, value in lists.items() if self._recognise([key])}
        lengths = {len(value) for value in known_lists.values()}
        if len(lengths) != 1 or any(isinstance(value[0], dict) for value in known_lists.values()):
            return
        has_outcomes = not _OUTCOMES.isdisjoint(map(slug, known_lists))
        if len(known_lists) == 1 and not has_outcomes:
            return  # These are the paragraphs or the labels of one report.
        columns = {key: value for key, value in lists.items() if len(value) in lengths}
        records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        yield JsonTable("", records, {key: value for key, value in parent.items() if key not in columns})

    def _is_table(self, table: JsonTable) -> bool:
        names = [name for name in _names_in(table.items[:_SAMPLED_RECORDS]) if name != RECORD_KEY]
        if not names:
            return False
        if _is_named_for_records(table.name) and (_tells_an_event(names) or not self._lies_in_a_record(table)):
            return True
        if self._lies_in_a_record(table):
            return False
        if _tells_an_event(names):
            return True
        known = self._recognise(names)
        return known >= self._known_in_one_record and (known > 0 or (not table.name and len(table.items) > 1))

    @staticmethod
    def _lies_in_a_record(table: JsonTable) -> bool:
        return _tells_an_event(_names_in([table.shared]))


def _pandas_table(document: JsonObject) -> JsonTable | None:
    """Return the table that pandas saved with the orient `table` or `split`, or None."""
    rows = document.get("data")
    if not isinstance(rows, list):
        return None
    schema = document.get("schema")
    if document.keys() == {"schema", "data"} and isinstance(schema, dict) and "fields" in schema:
        has_row_numbers = all(isinstance(row, dict) and row.get("index") == str(at) for at, row in enumerate(rows))
        if has_row_numbers:
            rows = [{key: value for key, value in row.items() if key != "index"} for row in rows]
        return JsonTable("data", rows)

    headers = document.get("columns")
    if not isinstance(headers, list) or not _are_headers(headers) or not any(isinstance(row, list) for row in rows):
        return None
    records = [_record_of_row(headers, row) for row in rows]
    index = document.get("index")
    if isinstance(index, list) and len(index) == len(records):
        records = _with_keys([str(key) for key in index], records, name="")
    return JsonTable("", records, {key: document[key] for key in document if key not in ("columns", "index", "data")})


def _records_under_header(rows: list[Any], recognise: Recognise) -> list[object]:
    """Return the records of a list of lists whose first is a header, or none if it is no such list."""
    headers = rows[0] if rows else None
    if not isinstance(headers, list) or not _are_headers(headers) or not recognise(headers):
        return []
    return [_record_of_row(headers, row) for row in rows[1:]]


def _are_headers(cells: list[Any]) -> bool:
    return all(isinstance(cell, str) for cell in cells) and len(set(cells)) == len(cells)


def _record_of_row(headers: list[str], row: object) -> object:
    if not isinstance(row, list) or len(row) > len(headers):
        return Unreadable(str(row), f"it is not a list of {len(headers)} cells, as the header is")
    return dict(zip(headers, row, strict=False))


def _records_of_columns(columns: dict[str, JsonObject], name: str) -> list[object]:
    """Turn {column: {key: cell}} into records, which is how pandas saves a table by default."""
    keys = list(dict.fromkeys(key for cells in columns.values() for key in cells))
    records = [{header: cells[key] for header, cells in columns.items() if key in cells} for key in keys]
    return _with_keys(keys, records, name)


def _with_keys(keys: list[str], items: Sequence[object], name: str) -> list[object]:
    """Add each record's key as a column. The keys 0, 1, 2 and so on only number the rows, in every such file alike."""
    if all(key == str(position) for position, key in enumerate(keys)):
        return list(items)
    column = _COLUMN_OF_KEYS.get(_last_part(name), RECORD_KEY)
    inner_keys = {slug(key) for item in items[:_SAMPLED_RECORDS] if isinstance(item, dict) for key in item}
    if inner_keys.isdisjoint(("time", "timestamp", "date")) and all(re.fullmatch(_TIME_KEY, key) for key in keys):
        column = "time"
    elif column == RECORD_KEY and all(re.fullmatch(_COUNTING_KEY, key) for key in keys):
        column = "record name"
    elif any(isinstance(item, dict) and "id" in item for item in items) and column == RECORD_KEY:
        column = "id"  # The key fills in for the records that lack one.

    records: list[object] = []
    for key, item in zip(keys, items, strict=True):
        if isinstance(item, dict) and item.get(column) in (None, ""):
            records.append({column: key} | item | {column: key})
        else:
            records.append(item)
    return records


def _common_keys(objects: dict[str, JsonObject]) -> list[str]:
    """Return keys that most of the objects have. The parts of one report share none, or only a few."""
    sample = list(islice(objects.values(), _SAMPLED_RECORDS))
    counts = Counter(key for members in sample for key in islice(members, _SAMPLED_RECORDS))
    return [key for key, count in counts.items() if 2 * count > len(sample)]


def _without_id(shared: JsonObject) -> JsonObject:
    """Rename the id of the whole file, which would make all of its records versions of one."""
    return {"file.id" if key == "id" else key: value for key, value in shared.items()}


def _tells_an_event(names: list[str]) -> bool:
    return any(_last_part(name) in _OUTCOMES_AND_EVENTS for name in names)


def _is_named_for_records(name: str) -> bool:
    return _last_part(name) in _LISTS_OF_RECORDS


def _path(parent_name: str, key: str) -> str:
    return f"{parent_name}.{key}" if parent_name else key


def _last_part(name: str) -> str:
    return slug(name.rpartition(".")[2])


def _contains_objects(members: JsonObject) -> bool:
    return isinstance(next(iter(members.values()), None), dict)


def _is_filled_list(value: object) -> bool:
    return isinstance(value, list) and bool(value)


def _all_names(table: JsonTable) -> list[str]:
    """Return the names of a table's columns, from one record of each set of keys."""
    by_keys = {tuple(item): item for item in reversed(table.items) if isinstance(item, dict)}
    return _names_in([table.shared, *table.items[:_SAMPLED_RECORDS], *islice(by_keys.values(), _SAMPLED_NAMES)])


def _names_in(records: Iterable[object]) -> list[str]:
    """Return the first names of the columns that these records would have."""
    names: dict[str, None] = {}
    for record in records:
        if isinstance(record, dict):
            names |= dict.fromkeys(islice(_leaf_names(record.items(), prefix=""), _SAMPLED_NAMES))
    return list(names)


def _leaf_names(members: Iterable[tuple[object, object]], prefix: str) -> Iterator[str]:
    for key, value in members:
        name = f"{prefix}{key}"
        if not isinstance(value, dict | list) or name.count(".") > _MAX_WRAPPERS + 2:
            yield name
        else:
            yield from _leaf_names(value.items() if isinstance(value, dict) else enumerate(value), f"{name}.")
