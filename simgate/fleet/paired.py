"""Read a table of real and simulated success rates, with a row for each task and policy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.headers import find_column, list_headers
from simgate.fleet.parsing import drop_filler
from simgate.fleet.tables.base import FLAW, ROW, read_as_one_batch
from simgate.fleet.tables.cells import ParsedColumn, as_text_or_null, parse_numbers, without_thousands_marks
from simgate.fleet.tables.formats import open_table
from simgate.system.text import short_list, slug
from simgate.workspace.settings import SUCCESS

_LABELS = ("task", "policy")
_RATES = ("real_success", "sim_success")
_COUNTS = ("real_trials", "sim_trials")
_REQUIRED = _LABELS + _RATES
_COLUMNS = _REQUIRED + _COUNTS

_MOST_POLICIES = 2000
"""The limit for one task. The rank statistics compare every pair of policies."""


@dataclass(frozen=True)
class PairedRow:
    """One policy's rate on one task, on hardware and in simulation, with the trials behind each where known."""

    policy: str
    real: float
    sim: float
    real_trials: int | None
    sim_trials: int | None


def read_paired_rates(path: Path) -> tuple[str, dict[str, list[PairedRow]]]:
    """Return the table's measure (success or a score) and its rows by task.

    One bad row refuses the whole table, since a correlation without that row would mislead.
    """
    try:
        measure, rows = _read_rows(path)
        return measure, _group_by_task(rows, measure)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def _recognise(cells: Sequence[str]) -> int:
    return len(set(map(slug, cells)) & set(map(slug, _COLUMNS)))


def _read_rows(path: Path) -> tuple[str, pl.DataFrame]:
    """Return the measure, and the parsed rows with the first `problem` of each.

    A score's columns, such as real_iou and sim_iou, get the names of those for success.
    """
    with open_table(path, _recognise) as sheets:
        sheet = max(sheets, key=lambda sheet: _recognise(sheet.headers))
        measure = _find_measure(sheet.headers)
        indices = _find_columns(sheet.headers, measure)
        batches = [drop_filler(batch, sheet.headers, list(indices.values())) for batch in read_as_one_batch(sheet)]
    if not batches or batches[0].is_empty():
        raise InputError("it has a header and no rows.")
    [batch] = batches

    rows = batch.select(ROW).with_columns(as_text_or_null(batch[str(indices[name])]).alias(name) for name in _LABELS)
    problems = [batch[FLAW]]
    for name in _RATES + _COUNTS:
        if name in indices:
            parsed = _parse_figures(name, batch[str(indices[name])], sheet.units.get(indices[name]))
        else:
            parsed = parse_numbers(pl.Series([None] * len(batch), dtype=pl.String))
        rows = rows.with_columns(parsed.value.alias(name))
        header = name.replace(SUCCESS, measure)
        problems.append((f"{header}: " + parsed.problem).alias(name))
    return measure, rows.with_columns(problem=pl.coalesce(problems))


def _find_measure(headers: list[str]) -> str:
    """Return the measure that has both a real_ and a sim_ column. Among several, only success can be chosen."""
    slugs = {slug(header) for header in headers}
    real_names = {name.removeprefix("real-") for name in slugs if name.startswith("real-")}
    measures = sorted(name for name in real_names if f"sim-{name}" in slugs and name != "trials")
    if len(measures) > 1 and SUCCESS not in measures:
        raise InputError(
            f"it has the scores {short_list(measures)}, and a table takes one. Keep one pair of those columns."
        )
    return measures[0] if len(measures) == 1 else SUCCESS


def _find_columns(headers: list[str], measure: str) -> dict[str, int]:
    slugs = {slug(header) for header in headers}
    expected = {name: name.replace(SUCCESS, measure) for name in _COLUMNS}
    missing = [name for name in _REQUIRED if slug(expected[name]) not in slugs]
    if missing:
        required = short_list(list(_REQUIRED))
        raise InputError(
            f"it lacks {short_list(missing)}. A paired table has {required}. Found: {list_headers(headers)}."
        )
    return {name: find_column(header, headers) for name, header in expected.items() if slug(header) in slugs}


def _parse_figures(name: str, cells: pl.Series, unit: str | None) -> ParsedColumn:
    scale = 0.01 if unit == "%" else 1.0
    if name in _COUNTS:
        return parse_numbers(without_thousands_marks(cells), scale=scale)
    # A rate is never a thousand, so 1,000 is one.
    has_comma = cells.cast(pl.String).str.contains(",").any()
    return parse_numbers(cells, scale=scale, decimal="," if has_comma else None)


def _group_by_task(rows: pl.DataFrame, measure: str) -> dict[str, list[PairedRow]]:
    """Group rows under the first spelling of each task. A policy may repeat only with the same figures."""
    tasks: dict[str, dict[str, tuple[int, PairedRow]]] = {}
    spellings: dict[str, str] = {}
    for row in rows.iter_rows(named=True):
        problem = row["problem"] or _problem_with_values(row, measure)
        if problem:
            raise InputError(f"row {row[ROW]}: {problem}.")
        task = spellings.setdefault(slug(row["task"]) or row["task"], row["task"])
        paired = PairedRow(
            policy=row["policy"],
            real=round(row["real_success"], 12),
            sim=round(row["sim_success"], 12),
            real_trials=None if row["real_trials"] is None else int(row["real_trials"]),
            sim_trials=None if row["sim_trials"] is None else int(row["sim_trials"]),
        )
        policies = tasks.setdefault(task, {})
        first_number, first = policies.setdefault(paired.policy.casefold(), (row[ROW], paired))
        if first != replace(paired, policy=first.policy):
            raise InputError(
                f"rows {first_number} and {row[ROW]} give different figures for {paired.policy} on {task}."
            )
        limits.check(len(policies), _MOST_POLICIES, "policies in one task", "Is this a table of single trials?")
    return {task: [paired for _, paired in policies.values()] for task, policies in tasks.items()}


def _problem_with_values(row: dict[str, Any], measure: str) -> str | None:
    for name in _REQUIRED:
        header = name.replace(SUCCESS, measure)
        value = row[name]
        if value is None:
            return f"{header} is empty"
        if name in _RATES and not 0 <= value <= 1:
            return f"{header} is {value:g}, and a rate lies between 0 and 1. Write 0.85, or 85%"
    for name in _COUNTS:
        value = row[name]
        if value is not None and (value < 1 or value % 1):
            return f"{name} is {value:g}, and a count is a whole number above 0. Leave it empty where it is unknown"
    return None
