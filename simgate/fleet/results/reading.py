"""Read a table of results. One bad row refuses it all, since a rate without that row would mislead."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.filler import keep_records
from simgate.fleet.layout import TableLayout, choose_sheets, header_recogniser
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.parsing import PROBLEM_PREFIX, parse_batch
from simgate.fleet.results.lerobot import read_eval_info
from simgate.fleet.table_reading import drop_unlabelled_total
from simgate.fleet.tables.base import FLAW, ROW, Sheet, read_as_one_batch
from simgate.fleet.tables.cells import YES_NO, word_key
from simgate.fleet.tables.formats import open_table

ResultRow = dict[str, Any]
"""The fields of one row of results, with its number as `row`.

`trials`, `successes` and `violations` are counts, and the last is None where the file does not give it. `single` says
whether the row is one episode or a count of several.
"""

_DECIMAL_NUMBER = r"[-+]?\d*[.,]\d+(e[-+]?\d+)?"
_FEWEST_RATE_DECIMALS = 2
_MOST_RATE_DECIMALS = 6


def read_results(path: Path, mapping: SourceMapping) -> tuple[list[ResultRow], list[str]]:
    """Return the file's rows, and the headers of the columns that were not read."""
    eval_info = read_eval_info(path, task_given="task" in mapping.constants, encoding=mapping.encoding)
    if eval_info:
        return _read_sheets([eval_info], mapping)
    with open_table(path, header_recogniser(mapping), mapping.encoding) as sheets:
        return _read_sheets(sheets, mapping)


def _read_sheets(sheets: list[Sheet], mapping: SourceMapping) -> tuple[list[ResultRow], list[str]]:
    chosen = choose_sheets(sheets, mapping)
    rows: list[ResultRow] = []
    for sheet, layout in chosen:
        rows.extend(_read_sheet(sheet, layout, mapping))
    if not rows:
        raise InputError("it has a header and no rows.")
    limits.check(sum(row["trials"] for row in rows), limits.RECORDS, "episodes")

    sheet, layout = chosen[0]
    unread_headers = [
        header for index, header in enumerate(sheet.headers) if header and index not in layout.read_columns
    ]
    return rows, unread_headers


def _read_sheet(sheet: Sheet, layout: TableLayout, mapping: SourceMapping) -> Iterator[ResultRow]:
    for index in layout.columns.get("rate", []):
        if "%" in sheet.headers[index] or "%" in sheet.units.get(index, ""):
            layout.scales["rate"] = 0.01
    where = f"sheet {sheet.name}, " if sheet.name else ""
    for batch in read_as_one_batch(sheet):
        batch = keep_records(batch, sheet.headers, layout, mapping)
        if batch.is_empty():
            continue
        for row in drop_unlabelled_total(parse_batch(batch, layout, mapping)).iter_rows(named=True):
            try:
                counted = _with_counts(row)
            except ValueError as error:
                raise InputError(f"{where}row {row[ROW]}: {error}.") from error
            yield counted | {"row": row[ROW]}


def _with_counts(row: ResultRow) -> ResultRow:
    """Express a row's outcome, counts or rate as counts. Raise ValueError with the reason if the row is bad."""
    _check_cells(row)
    error = _episode_error(row)
    has_violation = row["violation"] == "true" or row["violations"]
    if error and has_violation and row["successes"] is None:
        # An error that came after a violation cannot undo it, so the episode is a failure.
        row = row | {"success": "false"}
        error = None

    rate = row["rate"] if row["percent"] is None else row["percent"] / 100
    if row["successes"] is None and rate is None:
        return row | _counts_of_one_episode(row, error)
    counts = _counts_of_many_episodes(row, rate)
    if error:
        raise ValueError("an error belongs to one episode, so give such results a row each")
    return row | counts


def _check_cells(row: ResultRow) -> None:
    if row[FLAW]:
        raise ValueError(row[FLAW])
    for column, problem in row.items():
        if problem and column.startswith(PROBLEM_PREFIX):
            raise ValueError(f"{column.removeprefix(PROBLEM_PREFIX)}: {problem}")
    if not row["task"]:
        raise ValueError("it names no task")
    if not row["checkpoint"] and not row["checkpoint_sha256"]:
        raise ValueError("it names no checkpoint")


def _episode_error(row: ResultRow) -> str | None:
    """Return why the episode did not finish, or None if the cell is blank or says no."""
    error: str | None = row["error"]
    if not error or YES_NO.get(word_key(error)) == "false":
        return None
    if re.fullmatch(_DECIMAL_NUMBER, error):
        raise ValueError(f"`error` is {error}, and it is for why an episode did not finish. Rename that column")
    return error


def _counts_of_one_episode(row: ResultRow, error: str | None) -> ResultRow:
    is_unfinished_simulation = error and row["origin"] != "real"
    if row["success"] is None and not is_unfinished_simulation:
        raise ValueError("it has no outcome. If the episode did not finish, say why in a column `error`")
    violations = row["violations"]
    if not violations and row["violation"] is not None:  # If the two columns disagree, the violation counts.
        violations = int(row["violation"] == "true")
    return {
        "trials": 1,
        "successes": int(row["success"] == "true"),
        "violations": 1 if violations else violations,  # None stays None: it was not measured.
        "error": error,
        "single": True,
    }


def _counts_of_many_episodes(row: ResultRow, rate: float | None) -> ResultRow:
    trials = row["trials"]
    successes = row["successes"]
    if trials is None and successes is not None and row["failures"] is not None:
        trials = successes + row["failures"]
    if trials is None:
        raise ValueError("a rate needs its count of episodes, in a column `episodes`")
    if successes is None:
        assert rate is not None
        successes = _successes_behind(rate, trials)
    violations = row["violations"]
    if row["violation"] == "true" and not violations:
        if trials != 1:
            raise ValueError("it reports a violation, so give the number of episodes with one in a column `violations`")
        violations = 1
    for count in (trials, successes, violations or 0):
        if count % 1 or not 0 <= count <= trials:
            raise ValueError(f"its counts must be whole, and no more than its {trials:g} episodes")
    return {
        "trials": int(trials),
        "successes": int(successes),
        "violations": violations,
        "error": None,
        "single": False,
    }


def _successes_behind(rate: float, trials: float) -> int:
    """Return the count of successes that rounds to this rate, to as many decimals as it was written."""
    if not 0 <= rate <= 1:
        raise ValueError(f"the rate is {rate:g}, and a rate lies between 0 and 1. Write 0.85, or 85%")
    decimals = _FEWEST_RATE_DECIMALS
    while decimals < _MOST_RATE_DECIMALS and abs(round(rate, decimals) - rate) >= 1e-12:
        decimals += 1
    nearest = round(rate * trials)
    tolerance = trials * 0.5 * 10**-decimals + 1e-9
    if abs(nearest - rate * trials) > tolerance:
        raise ValueError(f"no count of {trials:g} episodes gives a rate of {rate:g}")
    return nearest
