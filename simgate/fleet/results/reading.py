"""Read a file of results. One bad row refuses it all, since a rate without that row would mislead."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.filler import keep_records
from simgate.fleet.layout import TableLayout, choose_sheets, header_recogniser
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.parsing import parse_batch
from simgate.fleet.results.counts import ResultRow, with_counts
from simgate.fleet.results.documents import load_json_object
from simgate.fleet.results.lerobot import read_eval_info
from simgate.fleet.results.reasons import Ending
from simgate.fleet.results.vla_eval import HarnessResults, read_harness_results
from simgate.fleet.subtotals import without_subtotals
from simgate.fleet.table_reading import drop_unlabelled_total
from simgate.fleet.tables.base import ROW, Sheet, read_as_one_batch
from simgate.fleet.tables.cells import as_text, word_key
from simgate.fleet.tables.formats import open_table
from simgate.system.text import slug

_TASK_NUMBER_HEADERS = ("task-id", "task-idx", "task-index")
_COUNT_FIELDS = ("rate", "percent", "successes", "failures", "trials")
_FIELDS_OF_REAL_TRIALS = ("time", "robot", "split", "notes", "version")
_SHARD_OF_TOTAL = re.compile(r"(?i)(?:shard[-_ ]?)?(\d+)[-_ ]?(?:/|of)[-_ ]?(\d+)")
_SHARD_IN_FILE_NAME = re.compile(r"(?i)shard[-_ ]?\d+[-_ ]?of[-_ ]?\d+")


@dataclass(frozen=True)
class ResultsFile:
    """What was read from a file of results."""

    rows: list[ResultRow]
    unread_columns: list[str]
    harness: HarnessResults | None = None
    """What a file of vla-evaluation-harness says about its run."""


def read_results(path: Path, mapping: SourceMapping, imported_by_first_reader: bool = False) -> ResultsFile:
    """Read a table, LeRobot's eval_info.json, or the results of vla-evaluation-harness.

    A file that an earlier release has imported keeps the tasks and runs that it got then, so that it counts once.
    """
    document = load_json_object(path, mapping.encoding)
    harness = read_harness_results(document)
    if harness:
        return _read_harness(harness, mapping, imported_by_first_reader)

    shard_in_name = _SHARD_IN_FILE_NAME.search(path.name)
    if shard_in_name:
        mapping = mapping.model_copy(update={"constants": {"shard": shard_in_name[0]} | mapping.constants})
    eval_info = read_eval_info(document, task_given="task" in mapping.constants)
    if eval_info:
        return _read_sheets([eval_info], mapping, {}, imported_by_first_reader)
    with open_table(path, header_recogniser(mapping), mapping.encoding) as sheets:
        return _read_sheets(sheets, mapping, {}, imported_by_first_reader)


def _read_harness(harness: HarnessResults, mapping: SourceMapping, imported_by_first_reader: bool) -> ResultsFile:
    """Read the episodes. The file's rates are never read, since they count errors as failures."""
    columns = {name: headers for name, headers in mapping.columns.items() if name not in _COUNT_FIELDS}
    columns |= {"task": ("task",), "id": ("episode",)}
    table = _read_sheets([harness.sheet], mapping.model_copy(update={"columns": columns}), harness.endings)
    rows = []
    for row in table.rows:
        run = row["run"] if imported_by_first_reader else f"{harness.run} {row['run'] or ''}".strip()
        rows.append(row | {"run": run, "episodes_per_task": harness.episodes_per_task or row["episodes_per_task"]})
    if "task" in mapping.constants and not imported_by_first_reader:
        rows = _as_conditions(rows, mapping.constants["task"], is_shard=harness.shards > 1)
    return ResultsFile(rows, list(dict.fromkeys(table.unread_columns + harness.unread_keys)), harness)


def _read_sheets(
    sheets: list[Sheet], mapping: SourceMapping, endings: Mapping[int, Ending], imported_by_first_reader: bool = False
) -> ResultsFile:
    rows: list[ResultRow] = []
    unread_columns = []
    for sheet, layout in choose_sheets(sheets, mapping):
        numbers_tasks = _header_of("task", sheet, layout) in _TASK_NUMBER_HEADERS and "task" not in mapping.columns
        if numbers_tasks and imported_by_first_reader and "task" in mapping.constants:
            numbers_tasks = False
            layout = replace(layout, columns={name: at for name, at in layout.columns.items() if name != "task"})
        sheet_rows = without_subtotals(list(_read_sheet(sheet, layout, mapping, endings)))
        if numbers_tasks:
            sheet_rows = _with_numbered_tasks_apart(sheet_rows, mapping)
        rows += sheet_rows
        unread_columns += _unread_headers(sheet, layout, sheet_rows, numbers_tasks)
    if not rows:
        raise InputError("it has a header and no rows.")
    limits.check(sum(row["trials"] for row in rows), limits.RECORDS, "episodes")
    return ResultsFile(rows, list(dict.fromkeys(unread_columns)))


def _read_sheet(
    sheet: Sheet, layout: TableLayout, mapping: SourceMapping, endings: Mapping[int, Ending]
) -> Iterator[ResultRow]:
    for index in layout.columns.get("rate", []):
        if "%" in sheet.headers[index] or "%" in sheet.units.get(index, ""):
            layout.scales["rate"] = 0.01
    where = f"sheet {sheet.name}, " if sheet.name else ""
    id_is_seed = _header_of("id", sheet, layout) == "seed"
    for batch in read_as_one_batch(sheet):
        batch = keep_records(batch, sheet.headers, layout, mapping)
        if batch.is_empty():
            continue
        outcome_cells = [as_text(batch[str(index)]) for index in layout.columns.get("success", [])]
        parsed = parse_batch(batch, layout, mapping)
        parsed = parsed.with_columns(outcome_cell=outcome_cells[0] if outcome_cells else pl.lit(None))
        for row in drop_unlabelled_total(parsed).iter_rows(named=True):
            try:
                counted = with_counts(row, mapping, endings.get(row[ROW])) | _shard_of(row)
            except ValueError as error:
                raise InputError(f"{where}row {row[ROW]}: {error}.") from error
            yield counted | {"row": row[ROW], "id_is_seed": id_is_seed}


def _header_of(name: str, sheet: Sheet, layout: TableLayout) -> str:
    """Return the slug of a field's header, or an empty text if it has no column."""
    return slug(sheet.headers[layout.columns[name][0]]) if name in layout.columns else ""


def _shard_of(row: ResultRow) -> ResultRow:
    """Return a row's `shard` and `shards`. One cell may give both, as in 2/3."""
    if row["shard"] is None:
        return {}
    both = _SHARD_OF_TOTAL.fullmatch(row["shard"])
    shard = word_key(both[1] if both else row["shard"]).removeprefix("shard-")
    shards = int(both[2]) if both else row["shards"]
    if shards is None:
        is_countable = not shard.isdecimal() or int(shard) <= limits.RECORDS
        return {"shard": shard if is_countable else f"#{shard}"}
    if shards % 1 or not 1 <= shards <= limits.RECORDS or (shard.isdecimal() and int(shard) > shards):
        raise ValueError(f"there is no shard {shard} of {shards:g}")
    return {"shard": shard, "shards": int(shards)}


def _with_numbered_tasks_apart(rows: list[ResultRow], mapping: SourceMapping) -> list[ResultRow]:
    """Name tasks that have only an id. Each suite has its own task 0."""
    rows = [row | {"task": f"{row['suite']}-{row['task']}"} if row["suite"] else row for row in rows]
    if "task" not in mapping.constants:
        return rows
    return _as_conditions(rows, mapping.constants["task"], is_shard=any(row["shard"] for row in rows))


def _as_conditions(rows: list[ResultRow], task: str, is_shard: bool) -> list[ResultRow]:
    """Put the rows under the task that the user named. The file's own tasks become conditions, and are not pooled."""
    if len({row["task"] for row in rows}) == 1 and not is_shard:
        return [row | {"task": slug(task)} for row in rows]
    renamed = []
    for row in rows:
        condition = row["task"] if row["stratum"] == "nominal" else f"{row['task']}-{row['stratum']}"
        renamed.append(row | {"task": slug(task), "stratum": condition})
    return renamed


def _unread_headers(sheet: Sheet, layout: TableLayout, rows: list[ResultRow], numbers_tasks: bool) -> list[str]:
    """Return the headers of the columns that have no effect, including fields that these rows have no use for."""
    unused = {"start_id", "recording"}
    if not any(row["origin"] == "real" for row in rows):
        unused.update(_FIELDS_OF_REAL_TRIALS)
        if not any(row["single"] for row in rows):
            unused.update(("id", "reason", "code"))
    if all(row["single"] for row in rows):
        unused.add("error_count")
    if not any(row["shard"] for row in rows):
        unused.add("shards")
    if not numbers_tasks:
        unused.add("suite")
    if "trials" in layout.columns:
        unused.add("failures")
    if "successes" in layout.columns and not any(row["single"] for row in rows):
        unused.update(("rate", "percent", "success"))

    used_columns = {score.index for score in layout.scores.values()}
    used_columns.update(index for name, indices in layout.columns.items() if name not in unused for index in indices)
    return [header for index, header in enumerate(sheet.headers) if header and index not in used_columns]
