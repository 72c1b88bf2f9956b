"""Work out what a table holds and which column is which, from its headers and its mapping."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from simgate.errors import InputError, suggest
from simgate.fleet.fields import ALL_FIELDS, FIELDS, Field, Kind
from simgate.fleet.logs import naming
from simgate.fleet.logs.columns import elapsed_scale, find_flags, find_signals
from simgate.fleet.logs.flags import Flag, flags_meant, flags_named
from simgate.fleet.logs.recording import Channel
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.scores import Score, find_scores
from simgate.fleet.tables.base import Recognise, Sheet
from simgate.fleet.tables.cells import UNITS
from simgate.system.text import slug, some
from simgate.workspace import documents

_NEEDS: dict[Kind, tuple[tuple[str, ...], ...]] = {
    "trials": (("success", "successes"), ("checkpoint", "checkpoint_sha256")),
    "incidents": (("type", "description", "code"),),
    "log": (("time",),),
    "results": (("success", "successes", "rate", "percent"), ("checkpoint", "checkpoint_sha256"), ("task",)),
}
"""A table needs one field of each group."""
_LOG_STARTER = {"signals": {"command": "PREFIX*", "position": "PREFIX*"}, "flags": {"COLUMN": "grip_loss"}}


@dataclass(frozen=True)
class TableLayout:
    kind: Kind
    columns: dict[str, list[int]]
    scales: dict[str, float]
    """By field: the worth in our unit of a number that names no unit. `time` has one where it is no date."""
    flags: list[tuple[int, Flag]] = field(default_factory=list)
    signals: dict[int, Channel] = field(default_factory=dict)
    """A log's, by column."""
    scores: dict[str, Score] = field(default_factory=dict)

    @property
    def read(self) -> list[int]:
        return [
            *(index for indices in self.columns.values() for index in indices),
            *(s.index for s in self.scores.values()),
        ]

    @property
    def free_text(self) -> list[int]:
        return [index for name in ("notes", "description", "message") for index in self.columns.get(name, [])]


def _spellings(of: Field) -> dict[str, float]:
    """A field's headers with the scale that each implies, as 'latency-ms' does."""
    units = {"": 1.0} | {f"-{slug(unit)}": scale for unit, scale in UNITS[of.unit].items() if of.unit}
    return {header + unit: scale for header in of.headers.split() for unit, scale in units.items()}


_SPELLINGS = {kind: {name: _spellings(of) for name, of in fields.items()} for kind, fields in FIELDS.items()}
_KNOWN = {header for fields in _SPELLINGS.values() for headers in fields.values() for header in headers}


def recogniser(mapping: SourceMapping) -> Recognise:
    named = {slug(header) for headers in (*mapping.columns.values(), mapping.flags) for header in headers}

    def recognise(cells: Sequence[str]) -> int:
        slugs = {slug(cell) for cell in cells if len(cell) < 200}
        known = len(slugs & _KNOWN)
        return 100 * len(slugs & named) + known + (len(naming.by_names(cells)) if known else 0)

    return recognise


def choose_sheets(sheets: list[Sheet], mapping: SourceMapping) -> list[tuple[Sheet, TableLayout]]:
    """The sheets that hold data. Several are read only where their columns are the same."""
    if mapping.sheet is not None and any(sheet.name for sheet in sheets):
        names = [sheet.name for sheet in sheets]
        if not (sheets := [sheet for sheet in sheets if slug(sheet.name) == slug(mapping.sheet)]):
            raise InputError(f"it has no sheet '{mapping.sheet}'. {suggest(mapping.sheet, names)}")
    usable, errors = [], []
    for sheet in sorted(sheets, key=lambda sheet: -recogniser(mapping)(sheet.headers)):
        try:
            usable.append((sheet, find_layout(sheet, mapping)))
        except InputError as error:
            errors.append(error)
    if not usable:
        raise errors[0]
    if len({(layout.kind, frozenset(layout.columns)) for _, layout in usable}) > 1:
        listed = ", ".join(sheet.name for sheet, _ in usable)
        raise InputError(
            f"its sheets {listed} hold different tables, and one may repeat another. Use --set sheet=NAME."
        )
    return usable


def _slugs(headers: list[str]) -> list[str]:
    """A nested key such as details.description goes by its last part, where that is a text that no other column is."""
    whole, last = [slug(header) for header in headers], [slug(header.rpartition(".")[2]) for header in headers]
    texts = {"description", "severity", "summary", "narrative"}
    return [part if part in texts and last.count(part) == 1 else name for name, part in zip(whole, last, strict=True)]


def find_layout(sheet: Sheet, mapping: SourceMapping) -> TableLayout:
    headers, slugs = sheet.headers, _slugs(sheet.headers)
    kind = mapping.kind or _guess_kind(headers, mapping)
    columns = {
        name: [named_column(h, headers) for h in named]
        for name, named in mapping.columns.items()
        if name in FIELDS[kind]
    }
    scales: dict[str, float] = {}
    used = {index for indices in columns.values() for index in indices}
    for name, spellings in _SPELLINGS[kind].items():
        found = [
            slugs.index(s) if slugs.count(s) == 1 else named_column(s, headers)
            for s in spellings
            if name not in columns and s in slugs and slugs.index(s) not in used
        ]
        if name == "time" and found and slugs[found[0]].endswith("date") and "time" in slugs:
            columns[name] = [found[0], slugs.index("time")]
        elif found:
            columns[name] = found[:1]
        units = UNITS[FIELDS[kind][name].unit]
        if name == "time":
            one = columns.get(name, []) if kind == "log" else []
            scales |= {name: scale} if len(one) == 1 and (scale := elapsed_scale(sheet, one[0], mapping)) else {}
        elif name in mapping.units:
            scales[name] = units[mapping.units[name]]
        elif columns.get(name) and FIELDS[kind][name].unit:
            scales[name] = _scale(sheet, columns[name][0], units)
    columns = {name: indices for name, indices in columns.items() if indices}
    if columns.keys().isdisjoint(
        ("successes", "rate", "percent")
    ):  # Alone, such a column numbers the trials or counts the tries within one.
        columns = {name: indices for name, indices in columns.items() if name not in ("trials", "failures")}
    scores = _scores(sheet, mapping) if kind in ("trials", "results") and "trials" not in columns else {}
    for group in _NEEDS[kind][bool(scores) and kind == "trials" :]:
        if not any(name in columns or name in mapping.constants for name in group):
            hint = f" Give it with --set {group[0]}=NAME." if group[0] in ("checkpoint", "task") else ""
            raise InputError(f"as {kind}, it needs a column for `{group[0]}`.{hint} {_starter(headers, kind, columns)}")
    return (
        _log_layout(sheet, mapping, columns, scales)
        if kind == "log"
        else TableLayout(kind, columns, scales, scores=scores)
    )


def _scores(sheet: Sheet, mapping: SourceMapping) -> dict[str, Score]:
    if mapping.scores is None:
        return find_scores(sheet.headers, sheet.units)
    return {name: Score(named_column(one.column, sheet.headers), *one.range) for name, one in mapping.scores.items()}


def _log_layout(
    sheet: Sheet, mapping: SourceMapping, columns: dict[str, list[int]], scales: dict[str, float]
) -> TableLayout:
    if not {"level", "message"} <= columns.keys():
        columns = {name: found for name, found in columns.items() if name not in ("level", "message", "node")}
    taken = {index for indices in columns.values() for index in indices}
    flags = [(named_column(h, sheet.headers), f) for h, meaning in mapping.flags.items() for f in flags_meant(meaning)]
    flags = flags or find_flags(sheet)
    flagged = {index for index, _ in flags}
    columns = {name: found for name, found in columns.items() if name in mapping.columns or flagged.isdisjoint(found)}
    signals = find_signals(sheet, mapping, taken | flagged)
    if not (flags or signals or "level" in columns):
        raise InputError(f"as a log, it needs signals or flags. {_starter(sheet.headers, 'log', columns)}")
    for index in (index for index, channel in signals.items() if channel.role == "latency"):
        scales[str(index)] = mapping.latency_scale(f"{sheet.headers[index]} {sheet.units.get(index, '')}")
    for index, channel in signals.items():
        words = slug(f"{sheet.headers[index]} {sheet.units.get(index, '').replace('°', 'deg')}").split("-")
        in_degrees = "°" in sheet.headers[index] or not {"deg", "degrees"}.isdisjoint(words)
        if in_degrees and channel.role in ("command", "position", "velocity") and mapping.angles == "rad":
            scales[str(index)] = math.pi / 180
    return TableLayout("log", columns, scales, flags, signals)


def _scale(sheet: Sheet, column: int, units: Mapping[str, float]) -> float:
    """From the unit that a column names, under its header or at the end of it."""
    header, below = sheet.headers[column], sheet.units.get(column)
    if below and below not in units:
        raise InputError(f"its column '{header}' is in {below}. {suggest(below, units)} Or set `units` in a mapping.")
    named = (scale for unit, scale in units.items() if slug(header).endswith(f"-{slug(unit)}"))
    return units[below] if below else next(named, 1.0)


def named_column(header: str, headers: list[str]) -> int:
    found = [i for i, h in enumerate(headers) if h == header] or [
        i for i, h in enumerate(headers) if slug(h) == slug(header)
    ]
    if not found:
        raise InputError(
            f"it has no column '{header}', which the mapping names. {suggest(header, filter(None, headers))}"
        )
    if len(found) > 1:
        raise InputError(f"it has {len(found)} columns named '{headers[found[0]]}'. Rename all but one.")
    return found[0]


def _guess_kind(headers: list[str], mapping: SourceMapping) -> Kind:
    slugs = set(_slugs(headers))

    def has(kind: Kind, *names: str, but: tuple[str, ...] = ()) -> bool:
        given = {*mapping.columns, *mapping.constants}
        return any(name in given or slugs.intersection(_SPELLINGS[kind][name]).difference(but) for name in names)

    surely_incidents = has("incidents", "severity", "must_fix") or any(name.startswith("incident") for name in slugs)
    if has("trials", "start_id") or mapping.scores:
        return "trials"
    signals, timed = naming.by_names(headers).values(), has("log", "time")
    if mapping.flags or mapping.signals or (timed and not surely_incidents and naming.looks_like_telemetry(signals)):
        return "log"
    if has("trials", "success", "successes", but=("status", "outcome", "result") if surely_incidents else ()):
        if not surely_incidents:
            return "trials"
    elif (
        surely_incidents
        or has("incidents", "type")
        or (slugs & {"description", "narrative", "what-happened", "summary"} and len(signals) < 3)
    ):
        return "incidents"
    elif find_scores(headers, {}) and has("trials", "checkpoint", "checkpoint_sha256") and len(signals) < 3:
        return "trials"
    elif any(map(flags_named, headers)) or (timed and (signals or (has("log", "level") and has("log", "message")))):
        return "log"
    raise InputError(
        f"simgate cannot tell what it holds. Say so with --as trials, "
        f"incidents or log. {_starter(headers, 'log' if len(signals) > 1 else 'trials', {})}"
    )


def _starter(headers: list[str], kind: Kind, columns: dict[str, list[int]]) -> str:
    named = {group[0]: "COLUMN" for group in _NEEDS[kind]} | {
        name: headers[found[0]] for name, found in columns.items()
    }
    start = {"kind": kind, "columns": {name: named[name] for name in ALL_FIELDS if name in named}}
    text = documents.dump(start | (_LOG_STARTER if kind == "log" else {}))
    listed = some([header[:60] for header in headers if header], 40)
    return f"Its columns are: {listed}.\nA mapping to start from, for --source:\n{text.rstrip()}"
