"""A table of success rates, real and simulated, with a row for each task and policy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.layout import named_column
from simgate.fleet.parsing import drop_filler
from simgate.fleet.tables.base import FLAW, ROW, whole_sheet
from simgate.fleet.tables.cells import parse_numbers, present, ungrouped
from simgate.fleet.tables.formats import open_table
from simgate.system.text import slug, some
from simgate.workspace.settings import SUCCESS

REQUIRED = ("task", "policy", "real_success", "sim_success")
OPTIONAL = ("real_trials", "sim_trials")
MOST_POLICIES = 2000
"""In one task. The rank statistics compare every two."""


@dataclass(frozen=True)
class PairedRow:
    policy: str
    real: float
    sim: float
    real_trials: int | None
    sim_trials: int | None


def read_paired(path: Path) -> tuple[str, dict[str, list[PairedRow]]]:
    """The measure, and the rows by task. One bad row refuses it all, since a correlation without it would mislead."""
    try:
        measure, rows = _read(path)
        return measure, _by_task(rows, measure)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def _recognise(cells: Sequence[str]) -> int:
    return len({slug(cell) for cell in cells} & {slug(name) for name in (*REQUIRED, *OPTIONAL)})


def _read(path: Path) -> tuple[str, pl.DataFrame]:
    """A score's columns, such as real_iou and sim_iou, go under the names of those for success."""
    with open_table(path, _recognise) as sheets:
        sheet = max(sheets, key=lambda sheet: _recognise(sheet.headers))
        slugs = {slug(header) for header in sheet.headers}
        both = sorted({one[5:] for one in slugs if one.startswith("real-") and f"sim-{one[5:]}" in slugs} - {"trials"})
        if len(both) > 1 and SUCCESS not in both:
            raise InputError(f"it has the scores {some(both)}, and a table takes one. Keep one pair of those columns.")
        measure = both[0] if len(both) == 1 else SUCCESS
        headers = {name: name.replace(SUCCESS, measure) for name in (*REQUIRED, *OPTIONAL)}
        if missing := [name for name in REQUIRED if slug(headers[name]) not in slugs]:
            found = some([header[:60] for header in sheet.headers if header], 40)
            raise InputError(f"it lacks {some(missing)}. A paired table has {some(list(REQUIRED))}. Found: {found}.")
        columns = {name: named_column(one, sheet.headers) for name, one in headers.items() if slug(one) in slugs}
        cells = [drop_filler(batch, sheet.headers, list(columns.values())) for batch in whole_sheet(sheet)]
    if not cells or cells[0].is_empty():
        raise InputError("it has a header and no rows.")
    rows, problems = cells[0].select(ROW), [cells[0][FLAW]]
    for name in (*REQUIRED, *OPTIONAL):
        column = cells[0][str(columns[name])] if name in columns else pl.Series([None] * len(rows), dtype=pl.String)
        if name in ("task", "policy"):
            rows = rows.with_columns(present(column).alias(name))
        else:
            # A rate is never a thousand, so 1,000 is one.
            decimal = name in REQUIRED and column.cast(pl.String).str.contains(",").any()
            percent = sheet.units.get(columns.get(name, -1)) == "%"
            column = column if name in REQUIRED else ungrouped(column)
            parsed = parse_numbers(column, scale=0.01 if percent else 1.0, decimal="," if decimal else None)
            rows = rows.with_columns(parsed.value.alias(name))
            problems.append(f"{headers[name]}: " + parsed.problem)
    return measure, rows.with_columns(problem=pl.coalesce(problem.alias(str(i)) for i, problem in enumerate(problems)))


def _by_task(rows: pl.DataFrame, measure: str) -> dict[str, list[PairedRow]]:
    tasks: dict[str, dict[str, tuple[int, PairedRow]]] = {}
    spellings: dict[str, str] = {}
    for row in rows.iter_rows(named=True):
        if problem := row["problem"] or (_problem(row) or "").replace(SUCCESS, measure):
            raise InputError(f"row {row[ROW]}: {problem}.")
        row["task"] = spellings.setdefault(slug(row["task"]) or row["task"], row["task"])
        counts = (None if row[name] is None else int(row[name]) for name in OPTIONAL)
        found = PairedRow(row["policy"], round(row["real_success"], 12), round(row["sim_success"], 12), *counts)
        first, kept = tasks.setdefault(row["task"], {}).setdefault(found.policy.casefold(), (row[ROW], found))
        if kept != replace(found, policy=kept.policy):
            raise InputError(f"rows {first} and {row[ROW]} give different figures for {found.policy} on {row['task']}.")
        limits.check(
            len(tasks[row["task"]]), MOST_POLICIES, "policies in one task", "Is this a table of single trials?"
        )
    return {task: [found for _, found in policies.values()] for task, policies in tasks.items()}


def _problem(row: dict[str, float | None]) -> str | None:
    for name in REQUIRED:
        value = row[name]
        if value is None:
            return f"{name} is empty"
        if name.endswith("_success") and not 0 <= value <= 1:
            return f"{name} is {value:g}, and a rate lies between 0 and 1. Write 0.85, or 85%"
    for name in OPTIONAL:
        if (value := row[name]) is not None and (value < 1 or value % 1):
            return f"{name} is {value:g}, and a count is a whole number above 0. Leave it empty where it is unknown"
    return None
