"""Match a table's headers with those that people usually give to each field."""

from collections.abc import Sequence

from simgate.errors import InputError, suggest
from simgate.fleet.fields import FIELDS, Field, TableKind
from simgate.fleet.tables.cells import QUOTED_CHARACTERS, UNITS
from simgate.system.text import short_list, slug

OUTCOME_FIELDS = ("success", "successes")
CHECKPOINT_FIELDS = ("checkpoint", "checkpoint_sha256")
REQUIRED_FIELDS: dict[TableKind, tuple[tuple[str, ...], ...]] = {
    "trials": (OUTCOME_FIELDS, CHECKPOINT_FIELDS),
    "incidents": (("type", "description", "code"),),
    "log": (("time",),),
    "results": ((*OUTCOME_FIELDS, "rate", "percent"), CHECKPOINT_FIELDS, ("task",)),
}
"""A table needs one field of each group."""


def _usual_headers_of(spec: Field) -> list[str]:
    """Return a field's headers as slugs, each alone and with each of its units, as in 'latency-ms'."""
    endings = [""]
    if spec.unit:
        endings += [f"-{slug(unit)}" for unit in UNITS[spec.unit]]
    headers = [header + ending for header in spec.headers.split() for ending in endings]
    return list(dict.fromkeys(headers))


USUAL_HEADERS = {
    kind: {name: _usual_headers_of(spec) for name, spec in fields.items()} for kind, fields in FIELDS.items()
}
ALL_USUAL_HEADERS = {header for fields in USUAL_HEADERS.values() for headers in fields.values() for header in headers}


def header_slugs(headers: Sequence[str]) -> list[str]:
    """Return each header's slug. A nested key such as details.description goes by its last part, if that is unique."""
    last_parts = [slug(header.rpartition(".")[2]) for header in headers]
    slugs = []
    for header, last_part in zip(headers, last_parts, strict=True):
        names_a_text = last_part in ("description", "severity", "summary", "narrative")
        slugs.append(last_part if names_a_text and last_parts.count(last_part) == 1 else slug(header))
    return slugs


def match_usual_headers(usual_headers: list[str], headers: list[str], slugs: list[str], taken: set[int]) -> list[int]:
    """Return the free columns that have one of a field's usual headers, the likeliest first."""
    matches = []
    for usual in usual_headers:
        if usual not in slugs or slugs.index(usual) in taken:
            continue
        # Of two narratives the first is the description, and triage reads the other too.
        is_settled = slugs.count(usual) == 1 or usual == "narrative"
        matches.append(slugs.index(usual) if is_settled else find_column(usual, headers))
    return matches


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
