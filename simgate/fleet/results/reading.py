"""Read a table of results. One bad row refuses it all, since a rate without that row would mislead."""

import re
from pathlib import Path
from typing import Any

import polars as pl

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.layout import TableLayout, choose_sheets, recogniser
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.parsing import PROBLEM, drop_filler, parse_batch
from simgate.fleet.reading import drop_unlabelled_total
from simgate.fleet.results.lerobot import read_eval_info
from simgate.fleet.tables.base import FLAW, ROW, Sheet, whole_sheet
from simgate.fleet.tables.cells import YES_NO, word_key
from simgate.fleet.tables.formats import open_table

Row = dict[str, Any]
"""The fields of results. `trials`, `successes` and `violations` are counts, the last None where it is not given."""


def read_results(path: Path, mapping: SourceMapping) -> tuple[list[Row], list[str]]:
    """And the headers of the columns that were not read."""
    if info := read_eval_info(path, "task" in mapping.constants):
        return _rows(choose_sheets([info], mapping), mapping)
    with open_table(path, recogniser(mapping)) as sheets:
        return _rows(choose_sheets(sheets, mapping), mapping)


def _rows(sheets: list[tuple[Sheet, TableLayout]], mapping: SourceMapping) -> tuple[list[Row], list[str]]:
    rows = []
    for sheet, layout in sheets:
        in_percent = any("%" in sheet.headers[i] + sheet.units.get(i, "") for i in layout.columns.get("rate", []))
        layout.scales.update({"rate": 0.01} if in_percent else {})
        for batch in whole_sheet(sheet):
            batch = drop_filler(batch, sheet.headers, layout.read, layout.free_text)
            parsed = drop_unlabelled_total(parse_batch(batch, layout, mapping)) if len(batch) else pl.DataFrame()
            for row in parsed.iter_rows(named=True):
                try:
                    rows.append(_counted(row) | {"row": row[ROW]})
                except ValueError as error:
                    raise InputError(f"{f'sheet {sheet.name}, ' * bool(sheet.name)}row {row[ROW]}: {error}.") from error
    if not rows:
        raise InputError("it has a header and no rows.")
    limits.check(sum(row["trials"] for row in rows), limits.RECORDS, "episodes")
    sheet, layout = sheets[0]
    return rows, [header for index, header in enumerate(sheet.headers) if header and index not in layout.read]


def _counted(row: Row) -> Row:
    problems = (f"{key.removeprefix(PROBLEM)}: {text}" for key, text in row.items() if text and key.startswith(PROBLEM))
    if problem := row[FLAW] or next(problems, None):
        raise ValueError(problem)
    if not row["task"] or not (row["checkpoint"] or row["checkpoint_sha256"]):
        raise ValueError(f"it names no {'checkpoint' if row['task'] else 'task'}")
    error = None if YES_NO.get(word_key(row["error"] or "no")) == "false" else row["error"]
    if error and re.fullmatch(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?", error):
        raise ValueError(f"`error` is {error}, and it is for why an episode did not finish. Rename that column")
    if error and (row["violation"] == "true" or row["violations"]) and row["successes"] is None:
        row, error = row | {"success": "false"}, None  # What came after cannot undo a violation.
    rate = row["rate"] if row["percent"] is None else row["percent"] / 100
    if row["successes"] is None and rate is None:
        if row["success"] is None and not (error and row["origin"] != "real"):
            raise ValueError("it has no outcome. If the episode did not finish, say why in a column `error`")
        violations = row["violations"] if row["violation"] is None else row["violation"] == "true"
        counts = {"trials": 1, "successes": int(row["success"] == "true"), "violations": violations and 1}
        return row | counts | {"error": error, "single": True}
    trials, successes = row["trials"], row["successes"]
    if trials is None and successes is not None and row["failures"] is not None:
        trials = successes + row["failures"]
    if trials is None:
        raise ValueError("a rate needs its count of episodes, in a column `episodes`")
    if successes is None:
        successes = _behind(rate, trials)
    if any(count % 1 or not 0 <= count <= trials for count in (trials, successes, row["violations"] or 0)):
        raise ValueError(f"its counts must be whole, and no more than its {trials:g} episodes")
    if error:
        raise ValueError("an error belongs to one episode, so give such results a row each")
    return row | {"trials": int(trials), "successes": int(successes), "error": None, "single": False}


def _behind(rate: float, trials: float) -> int:
    """The count that rounds to this rate, as far as it was written."""
    if not 0 <= rate <= 1:
        raise ValueError(f"the rate is {rate:g}, and a rate lies between 0 and 1. Write 0.85, or 85%")
    digits = next(digits for digits in range(2, 12) if digits > 5 or abs(round(rate, digits) - rate) < 1e-12)
    if abs((nearest := round(rate * trials)) - rate * trials) > trials * 0.5 * 10**-digits + 1e-9:
        raise ValueError(f"no count of {trials:g} episodes gives a rate of {rate:g}")
    return int(nearest)
