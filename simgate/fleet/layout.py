"""Work out which of a table's columns is which, from its headers and its mapping."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from simgate.errors import InputError, suggest
from simgate.fleet.fields import FIELDS, TableKind
from simgate.fleet.headers import (
    ALL_USUAL_HEADERS,
    OUTCOME_FIELDS,
    REQUIRED_FIELDS,
    USUAL_HEADERS,
    find_column,
    header_slugs,
    match_usual_headers,
)
from simgate.fleet.inference import infer_columns, sample_of
from simgate.fleet.kinds import KindGuesser
from simgate.fleet.logs import naming
from simgate.fleet.logs.columns import elapsed_clock_scale, find_flags, find_signals
from simgate.fleet.logs.flags import Flag, flags_from_mapping
from simgate.fleet.logs.recording import Channel
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.scores import Score, find_scores
from simgate.fleet.starter_mappings import starter_advice
from simgate.fleet.tables.base import Recognise, Sheet
from simgate.fleet.tables.cells import UNITS
from simgate.system.text import slug

IsCheckpoint = Callable[[str], bool]
"""Says whether a name is that of one of the workspace's checkpoints."""

_HINTS = {
    "time": " If it has none, give the rows in a second with --set rate_hz=NUMBER.",
    "checkpoint": " Give it with --set checkpoint=NAME.",
    "task": " If all its rows are of one task, give it with --set task=NAME. Otherwise name its column in a mapping.",
}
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
    inferred: frozenset[str] = frozenset()
    """The fields whose columns have neither a usual header nor a mapping."""
    notes: tuple[str, ...] = ()
    """What the user should know of how the columns were chosen."""

    @property
    def read_columns(self) -> list[int]:
        """The columns that are read as fields or scores."""
        score_columns = [score.index for score in self.scores.values()]
        return _all_indices(self.columns) + score_columns

    @property
    def free_text_columns(self) -> list[int]:
        """The columns that contain prose."""
        return [index for name in ("notes", "description", "message") for index in self.columns.get(name, [])]


def header_recogniser(mapping: SourceMapping) -> Recognise:
    """Return a function that scores how much a row looks like the header of a table with this mapping."""
    mapped_headers = {slug(header) for headers in mapping.columns.values() for header in headers}
    mapped_headers.update(map(slug, mapping.flags))

    def recognise(cells: Sequence[str]) -> int:
        slugs = {slug(cell) for cell in cells if len(cell) < _LONGEST_HEADER}
        usual = len(slugs & ALL_USUAL_HEADERS)
        signals = len(naming.guess_signals(cells)) if usual else 0
        return _MAPPED_HEADER_WEIGHT * len(slugs & mapped_headers) + usual + signals

    return recognise


def choose_sheets(
    sheets: list[Sheet], mapping: SourceMapping, is_checkpoint: IsCheckpoint = bool
) -> list[tuple[Sheet, TableLayout]]:
    """Return the sheets that contain data, with their layouts. Several are read only if their fields are the same."""
    if mapping.sheet is not None and any(sheet.name for sheet in sheets):
        sheets = _sheets_named(mapping.sheet, sheets)

    recognise = header_recogniser(mapping)
    usable = []
    errors = []
    for sheet in sorted(sheets, key=lambda sheet: -recognise(sheet.headers)):
        try:
            usable.append((sheet, _find_layout(sheet, mapping, is_checkpoint)))
        except InputError as error:
            errors.append(error)
    if not usable:
        raise errors[0]  # The error of the sheet that looks most like a table.

    # A sheet that is understood only by inference, such as a cover page, does not count beside one with usual headers.
    usable = [(sheet, layout) for sheet, layout in usable if not layout.inferred] or usable
    distinct_layouts = {(layout.kind, frozenset(layout.columns)) for _, layout in usable}
    if len(distinct_layouts) > 1:
        names = ", ".join(sheet.name for sheet, _ in usable)
        raise InputError(f"its sheets {names} hold different tables, and one may repeat another. Use --set sheet=NAME.")
    return usable


def _sheets_named(name: str, sheets: list[Sheet]) -> list[Sheet]:
    matches = [sheet for sheet in sheets if slug(sheet.name) == slug(name)]
    if not matches:
        hint = suggest(name, [sheet.name for sheet in sheets])
        raise InputError(f"it has no sheet '{name}'. {hint}")
    return matches


def _find_layout(sheet: Sheet, mapping: SourceMapping, is_checkpoint: IsCheckpoint) -> TableLayout:
    kind = mapping.kind or _guess_kind(sheet, mapping, is_checkpoint)
    columns, scales = _find_fields(sheet, mapping, kind)
    if columns.keys().isdisjoint(("successes", "rate", "percent")):
        # With no count of successes, such a column numbers the trials or counts the attempts within one.
        columns = _without(columns, ("trials", "failures"))

    scores = {}
    if kind in ("trials", "results") and "trials" not in columns:
        scores = _find_score_columns(sheet, mapping)

    inferred = {}
    if _missing_field(kind, {*columns, *mapping.constants}, has_scores=bool(scores)):
        taken = _all_indices(columns) + [score.index for score in scores.values()]
        inferred = infer_columns(sheet, kind, {*columns, *mapping.columns, *mapping.constants}, taken)
        columns |= {name: [index] for name, index in inferred.items()}
    missing = _missing_field(kind, {*columns, *mapping.constants}, has_scores=bool(scores))
    if missing:
        hint = _HINTS.get(missing, "")
        starter = starter_advice(sheet, mapping, kind, columns)
        raise InputError(f"as {kind}, it needs a column for `{missing}`.{hint} {starter}")

    if kind == "log":
        return _log_layout(sheet, mapping, columns, scales)
    notes = [f"Took the column '{sheet.headers[index]}' for `{name}`." for name, index in inferred.items()]
    if kind == "incidents" and _names_a_make(sheet, mapping, columns, is_checkpoint):
        header = sheet.headers[columns.pop("checkpoint")[0]]
        notes.append(
            f"The column '{header}' names no checkpoint of this workspace, so it is not read as the checkpoint. "
            "If it is that, say so under `columns` in a mapping."
        )
    return TableLayout(kind, columns, scales, scores=scores, inferred=frozenset(inferred), notes=tuple(notes))


def _missing_field(kind: TableKind, present: set[str], has_scores: bool) -> str | None:
    """Return the first field that a table needs and lacks. A trial may have a score in place of an outcome."""
    for group in REQUIRED_FIELDS[kind]:
        if present.isdisjoint(group) and not (group == OUTCOME_FIELDS and has_scores):
            return group[0]
    return None


def _names_a_make(
    sheet: Sheet, mapping: SourceMapping, columns: dict[str, list[int]], is_checkpoint: IsCheckpoint
) -> bool:
    """Return whether the checkpoint's column is headed `model`, and more likely gives the model of the robot."""
    if "checkpoint" not in columns or "checkpoint" in mapping.columns:
        return False
    [index] = columns["checkpoint"]
    return slug(sheet.headers[index]) == "model" and not any(map(is_checkpoint, set(sample_of(sheet, index))))


def _find_fields(
    sheet: Sheet, mapping: SourceMapping, kind: TableKind
) -> tuple[dict[str, list[int]], dict[str, float]]:
    """Return the columns and the scale of each field: from the mapping first, and then from the usual headers."""
    columns = {}
    for name, headers in mapping.columns.items():
        if name in FIELDS[kind]:
            columns[name] = [find_column(header, sheet.headers) for header in headers]
    mapped_indices = set(_all_indices(columns))

    slugs = header_slugs(sheet.headers)
    scales = {}
    for name, usual_headers in USUAL_HEADERS[kind].items():
        if name not in columns:
            matches = match_usual_headers(usual_headers, sheet.headers, slugs, mapped_indices)
            if name == "time" and matches and slugs[matches[0]].endswith("date") and "time" in slugs:
                columns[name] = [matches[0], slugs.index("time")]  # A date, and a time of day.
            else:
                columns[name] = matches[:1]
        scale = _scale_of_field(sheet, mapping, kind, name, columns[name])
        if scale is not None:
            scales[name] = scale
    return {name: indices for name, indices in columns.items() if indices}, scales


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
        starter = starter_advice(sheet, mapping, "log", columns)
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


def _guess_kind(sheet: Sheet, mapping: SourceMapping, is_checkpoint: IsCheckpoint) -> TableKind:
    guesser = KindGuesser(sheet, mapping)
    kind = guesser.sure_kind()
    if kind:
        return kind
    likeliest = guesser.likeliest_kind()
    columns, _ = _find_fields(sheet, mapping, likeliest)
    if likeliest == "incidents" and _names_a_make(sheet, mapping, columns, is_checkpoint):
        del columns["checkpoint"]
    starter = starter_advice(sheet, mapping, likeliest, columns)
    raise InputError(f"simgate cannot tell what it holds. Say so with --as trials, incidents or log. {starter}")


def _all_indices(columns: dict[str, list[int]]) -> list[int]:
    return [index for indices in columns.values() for index in indices]


def _without(columns: dict[str, list[int]], names: Collection[str]) -> dict[str, list[int]]:
    return {name: indices for name, indices in columns.items() if name not in names}
