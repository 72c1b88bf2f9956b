"""Work out what a table contains and which column is which, from its headers and its mapping."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from simgate.errors import InputError, suggest
from simgate.fleet.fields import ALL_FIELDS, FIELDS, Field, TableKind
from simgate.fleet.logs import naming
from simgate.fleet.logs.columns import elapsed_clock_scale, find_flags, find_signals
from simgate.fleet.logs.flags import Flag, flags_from_mapping, flags_from_name
from simgate.fleet.logs.recording import Channel
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.scores import Score, find_scores
from simgate.fleet.tables.base import Recognise, Sheet
from simgate.fleet.tables.cells import QUOTED_CHARACTERS, UNITS
from simgate.system.text import short_list, slug
from simgate.workspace import documents

_OUTCOME = ("success", "successes")
_CHECKPOINT = ("checkpoint", "checkpoint_sha256")
_REQUIRED_FIELDS: dict[TableKind, tuple[tuple[str, ...], ...]] = {
    "trials": (_OUTCOME, _CHECKPOINT),
    "incidents": (("type", "description", "code"),),
    "log": (("time",),),
    "results": ((*_OUTCOME, "rate", "percent"), _CHECKPOINT, ("task",)),
}
"""A table needs one field of each group."""

_LONGEST_HEADER = 200
_MAPPED_HEADER_WEIGHT = 100
"""A header that the mapping names outweighs the usual ones in the search for the header row."""


@dataclass(frozen=True)
class TableLayout:
    """Which columns of a sheet contain what. A column is given by its index."""

    kind: TableKind
    columns: dict[str, list[int]]
    """The columns of each field."""
    scales: dict[str, float]
    """The factor that converts a number with no unit of its own, by field or by a signal's column.

    `time` has one where it is an elapsed time and not a date.
    """
    flags: list[tuple[int, Flag]] = field(default_factory=list)
    signals: dict[int, Channel] = field(default_factory=dict)
    """The signals of a log, by column."""
    scores: dict[str, Score] = field(default_factory=dict)

    @property
    def read_columns(self) -> list[int]:
        """The columns that are read as fields or scores."""
        score_columns = [score.index for score in self.scores.values()]
        return _all_indices(self.columns) + score_columns

    @property
    def free_text_columns(self) -> list[int]:
        """The columns that contain prose."""
        return [index for name in ("notes", "description", "message") for index in self.columns.get(name, [])]


def _usual_headers_of(spec: Field) -> list[str]:
    """Return a field's headers as slugs, each alone and with each of its units, as in 'latency-ms'."""
    endings = [""]
    if spec.unit:
        endings += [f"-{slug(unit)}" for unit in UNITS[spec.unit]]
    headers = [header + ending for header in spec.headers.split() for ending in endings]
    return list(dict.fromkeys(headers))


_USUAL_HEADERS = {
    kind: {name: _usual_headers_of(spec) for name, spec in fields.items()} for kind, fields in FIELDS.items()
}
_ALL_USUAL_HEADERS = {header for fields in _USUAL_HEADERS.values() for headers in fields.values() for header in headers}


def header_recogniser(mapping: SourceMapping) -> Recognise:
    """Return a function that scores how much a row looks like the header of a table with this mapping."""
    mapped_headers = {slug(header) for headers in mapping.columns.values() for header in headers}
    mapped_headers.update(map(slug, mapping.flags))

    def recognise(cells: Sequence[str]) -> int:
        slugs = {slug(cell) for cell in cells if len(cell) < _LONGEST_HEADER}
        usual = len(slugs & _ALL_USUAL_HEADERS)
        signals = len(naming.guess_signals(cells)) if usual else 0
        return _MAPPED_HEADER_WEIGHT * len(slugs & mapped_headers) + usual + signals

    return recognise


def choose_sheets(sheets: list[Sheet], mapping: SourceMapping) -> list[tuple[Sheet, TableLayout]]:
    """Return the sheets that contain data, with their layouts. Several are read only if their fields are the same."""
    if mapping.sheet is not None and any(sheet.name for sheet in sheets):
        sheets = _sheets_named(mapping.sheet, sheets)

    recognise = header_recogniser(mapping)
    usable = []
    errors = []
    for sheet in sorted(sheets, key=lambda sheet: -recognise(sheet.headers)):
        try:
            usable.append((sheet, _find_layout(sheet, mapping)))
        except InputError as error:
            errors.append(error)
    if not usable:
        raise errors[0]  # The error of the sheet that looks most like a table.

    distinct_layouts = {(layout.kind, frozenset(layout.columns)) for _, layout in usable}
    if len(distinct_layouts) > 1:
        names = ", ".join(sheet.name for sheet, _ in usable)
        raise InputError(f"its sheets {names} hold different tables, and one may repeat another. Use --set sheet=NAME.")
    return usable


def find_column(name: str, headers: list[str]) -> int:
    """Return the index of the only column with this header. An exact match comes before another spelling."""
    matches = [index for index, header in enumerate(headers) if header == name]
    if not matches:
        matches = [index for index, header in enumerate(headers) if slug(header) == slug(name)]
    if not matches:
        hint = suggest(name, filter(None, headers))
        raise InputError(f"it has no column '{name}', which the mapping names. {hint}")
    if len(matches) > 1:
        raise InputError(f"it has {len(matches)} columns named '{headers[matches[0]]}'. Rename all but one.")
    return matches[0]


def list_headers(headers: list[str]) -> str:
    """List a table's headers for a message."""
    return short_list([header[:QUOTED_CHARACTERS] for header in headers if header], limit=40)


def _sheets_named(name: str, sheets: list[Sheet]) -> list[Sheet]:
    matches = [sheet for sheet in sheets if slug(sheet.name) == slug(name)]
    if not matches:
        hint = suggest(name, [sheet.name for sheet in sheets])
        raise InputError(f"it has no sheet '{name}'. {hint}")
    return matches


def _find_layout(sheet: Sheet, mapping: SourceMapping) -> TableLayout:
    kind = mapping.kind or _guess_kind(sheet.headers, mapping)
    columns, scales = _find_fields(sheet, mapping, kind)
    if columns.keys().isdisjoint(("successes", "rate", "percent")):
        # With no count of successes, such a column numbers the trials or counts the attempts within one.
        columns = _without(columns, ("trials", "failures"))

    scores = {}
    if kind in ("trials", "results") and "trials" not in columns:
        scores = _find_score_columns(sheet, mapping)

    for group in _REQUIRED_FIELDS[kind]:
        if group == _OUTCOME and scores:
            continue  # A trial may have a score in place of an outcome.
        if not any(name in columns or name in mapping.constants for name in group):
            hint = f" Give it with --set {group[0]}=NAME." if group[0] in ("checkpoint", "task") else ""
            starter = _starter_mapping(sheet.headers, kind, columns)
            raise InputError(f"as {kind}, it needs a column for `{group[0]}`.{hint} {starter}")

    if kind == "log":
        return _log_layout(sheet, mapping, columns, scales)
    return TableLayout(kind, columns, scales, scores=scores)


def _find_fields(
    sheet: Sheet, mapping: SourceMapping, kind: TableKind
) -> tuple[dict[str, list[int]], dict[str, float]]:
    """Return the columns and the scale of each field: from the mapping first, and then from the usual headers."""
    columns = {}
    for name, headers in mapping.columns.items():
        if name in FIELDS[kind]:
            columns[name] = [find_column(header, sheet.headers) for header in headers]
    mapped_indices = set(_all_indices(columns))

    slugs = _header_slugs(sheet.headers)
    scales = {}
    for name, usual_headers in _USUAL_HEADERS[kind].items():
        if name not in columns:
            matches = _match_usual_headers(usual_headers, sheet.headers, slugs, mapped_indices)
            if name == "time" and matches and slugs[matches[0]].endswith("date") and "time" in slugs:
                columns[name] = [matches[0], slugs.index("time")]  # A date, and a time of day.
            else:
                columns[name] = matches[:1]
        scale = _scale_of_field(sheet, mapping, kind, name, columns[name])
        if scale is not None:
            scales[name] = scale
    return {name: indices for name, indices in columns.items() if indices}, scales


def _match_usual_headers(usual_headers: list[str], headers: list[str], slugs: list[str], taken: set[int]) -> list[int]:
    """Return the free columns that have one of a field's usual headers, the likeliest first."""
    matches = []
    for usual in usual_headers:
        if usual not in slugs or slugs.index(usual) in taken:
            continue
        is_unique = slugs.count(usual) == 1
        matches.append(slugs.index(usual) if is_unique else find_column(usual, headers))
    return matches


def _header_slugs(headers: list[str]) -> list[str]:
    """Return each header's slug. A nested key such as details.description goes by its last part, if that is unique."""
    last_parts = [slug(header.rpartition(".")[2]) for header in headers]
    slugs = []
    for header, last_part in zip(headers, last_parts, strict=True):
        names_a_text = last_part in ("description", "severity", "summary", "narrative")
        slugs.append(last_part if names_a_text and last_parts.count(last_part) == 1 else slug(header))
    return slugs


def _scale_of_field(
    sheet: Sheet, mapping: SourceMapping, kind: TableKind, name: str, indices: list[int]
) -> float | None:
    """Return the factor that converts a field's numbers to simgate's unit, or None if it needs none."""
    if name == "time":
        if kind == "log" and len(indices) == 1:
            return elapsed_clock_scale(sheet, indices[0], mapping) or None
        return None
    unit = FIELDS[kind][name].unit
    if name in mapping.units:
        return UNITS[unit][mapping.units[name]]
    if indices and unit:
        return _scale_of_column(sheet, indices[0], UNITS[unit])
    return None


def _scale_of_column(sheet: Sheet, index: int, factors: dict[str, float]) -> float:
    """Return the factor for the unit that a column names, under its header or at the end of it."""
    header = sheet.headers[index]
    unit_below = sheet.units.get(index)
    if unit_below:
        if unit_below not in factors:
            hint = suggest(unit_below, factors)
            raise InputError(f"its column '{header}' is in {unit_below}. {hint} Or set `units` in a mapping.")
        return factors[unit_below]
    for unit, factor in factors.items():
        if slug(header).endswith(f"-{slug(unit)}"):
            return factor
    return 1.0


def _find_score_columns(sheet: Sheet, mapping: SourceMapping) -> dict[str, Score]:
    if mapping.scores is None:
        return find_scores(sheet.headers, sheet.units)
    scores = {}
    for name, declared in mapping.scores.items():
        worst, best = declared.range
        scores[name] = Score(find_column(declared.column, sheet.headers), worst, best)
    return scores


def _log_layout(
    sheet: Sheet, mapping: SourceMapping, columns: dict[str, list[int]], scales: dict[str, float]
) -> TableLayout:
    """Add a log's flags and signals to its fields."""
    if "level" not in columns or "message" not in columns:
        columns = _without(columns, ("level", "message", "node"))
    field_indices = set(_all_indices(columns))

    flags = _mapped_flags(sheet, mapping) or find_flags(sheet)
    flag_indices = {index for index, _ in flags}
    # A column that is a flag is not also a field, unless the mapping says so.
    columns = {
        name: indices
        for name, indices in columns.items()
        if name in mapping.columns or flag_indices.isdisjoint(indices)
    }

    signals = find_signals(sheet, mapping, field_indices | flag_indices)
    if not (flags or signals or "level" in columns):
        starter = _starter_mapping(sheet.headers, "log", columns)
        raise InputError(f"as a log, it needs signals or flags. {starter}")

    for index, channel in signals.items():
        header = sheet.headers[index]
        unit = sheet.units.get(index, "")
        is_angular = channel.role in ("command", "position", "velocity")
        if channel.role == "latency":
            scales[str(index)] = mapping.latency_scale(f"{header} {unit}")
        elif is_angular and mapping.angles == "rad" and _is_in_degrees(header, unit):
            scales[str(index)] = math.pi / 180
    return TableLayout("log", columns, scales, flags, signals)


def _mapped_flags(sheet: Sheet, mapping: SourceMapping) -> list[tuple[int, Flag]]:
    flags = []
    for header, meaning in mapping.flags.items():
        for flag in flags_from_mapping(meaning):
            flags.append((find_column(header, sheet.headers), flag))
    return flags


def _is_in_degrees(header: str, unit: str) -> bool:
    words = slug(header + " " + unit.replace("°", "deg")).split("-")
    return "°" in header or "deg" in words or "degrees" in words


def _guess_kind(headers: list[str], mapping: SourceMapping) -> TableKind:
    """Tell from a table's headers whether it contains trials, incidents or a log. The first rule that applies wins."""
    slugs = set(_header_slugs(headers))

    def has(kind: TableKind, *names: str, ignoring: Collection[str] = ()) -> bool:
        """Say whether the mapping or a usual header gives any of these fields."""
        for name in names:
            if name in mapping.columns or name in mapping.constants:
                return True
            if slugs.intersection(_USUAL_HEADERS[kind][name]).difference(ignoring):
                return True
        return False

    if has("trials", "start_id") or mapping.scores:
        return "trials"

    signals = naming.guess_signals(headers).values()
    has_few_signals = len(signals) < 3
    has_time = has("log", "time")
    surely_incidents = has("incidents", "severity", "must_fix") or any(name.startswith("incident") for name in slugs)
    if mapping.flags or mapping.signals:
        return "log"
    if has_time and not surely_incidents and naming.looks_like_telemetry(signals):
        return "log"

    # A ticket has a status, an outcome or a result too.
    ticket_headers = ("status", "outcome", "result") if surely_incidents else ()
    has_outcome = has("trials", *_OUTCOME, ignoring=ticket_headers)
    if has_outcome and not surely_incidents:
        return "trials"
    if not has_outcome:
        has_prose = not slugs.isdisjoint(("description", "narrative", "what-happened", "summary"))
        if surely_incidents or has("incidents", "type") or (has_prose and has_few_signals):
            return "incidents"
        if find_scores(headers, {}) and has("trials", *_CHECKPOINT) and has_few_signals:
            return "trials"
        has_messages = has("log", "level") and has("log", "message")
        if any(map(flags_from_name, headers)) or (has_time and (signals or has_messages)):
            return "log"

    starter = _starter_mapping(headers, "log" if len(signals) > 1 else "trials", {})
    raise InputError(f"simgate cannot tell what it holds. Say so with --as trials, incidents or log. {starter}")


def _starter_mapping(headers: list[str], kind: TableKind, columns: dict[str, list[int]]) -> str:
    """Return the end of an error message: the table's columns, and a mapping for the user to fill in."""
    header_by_field = {group[0]: "COLUMN" for group in _REQUIRED_FIELDS[kind]}
    for name, indices in columns.items():
        header_by_field[name] = headers[indices[0]]
    starter: dict[str, object] = {
        "kind": kind,
        "columns": {name: header_by_field[name] for name in ALL_FIELDS if name in header_by_field},
    }
    if kind == "log":
        starter["signals"] = {"command": "PREFIX*", "position": "PREFIX*"}
        starter["flags"] = {"COLUMN": "grip_loss"}
    text = documents.dump(starter).rstrip()
    return f"Its columns are: {list_headers(headers)}.\nA mapping to start from, for --source:\n{text}"


def _all_indices(columns: dict[str, list[int]]) -> list[int]:
    return [index for indices in columns.values() for index in indices]


def _without(columns: dict[str, list[int]], names: Collection[str]) -> dict[str, list[int]]:
    return {name: indices for name, indices in columns.items() if name not in names}
