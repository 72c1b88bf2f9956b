"""Read one table into checked rows, and account for each row that is left out."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from simgate.fleet.contract import ExpectationResult, check_rows
from simgate.fleet.fields import Kind
from simgate.fleet.layout import Layout, choose_sheets, recogniser
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.parsing import FLAG, PROBLEM, cells_as_json, drop_filler, parse_batch
from simgate.fleet.records import QUARANTINE
from simgate.fleet.tables.base import FLAW, ROW, Sheet, whole_sheet
from simgate.fleet.tables.formats import open_table


@dataclass(frozen=True)
class Reading:
    kind: Kind
    rows: pl.DataFrame
    """The good rows: `sheet`, `row`, the kind's fields, and `cells` or, for a log, a flag for each type of incident."""
    quarantine: pl.DataFrame
    rows_in: int
    expectations: list[ExpectationResult]
    notes: list[str]


def read_table(path: Path, mapping: SourceMapping) -> Reading:
    good, bad, rows_in = [], [QUARANTINE.of()], 0
    results: dict[str, ExpectationResult] = {}
    with open_table(path, recogniser(mapping)) as sheets:
        chosen = choose_sheets(sheets, mapping)
        kind = chosen[0][1].kind
        for sheet, layout in chosen:
            for batch in sheet.batches() if kind == "log" else whole_sheet(sheet):
                rows_in += len(batch)
                batch = drop_filler(batch, sheet.headers, layout.read, layout.free_text)
                if batch.is_empty():
                    continue
                rows = _drop_unlabelled_total(parse_batch(batch, layout, mapping))
                batch = batch.head(len(rows))
                reason, checked = check_rows(rows, kind, _labels(sheet, layout))
                for result in checked:
                    before = results.get(result.name, result.model_copy(update={"rows": 0, "unexpected": 0}))
                    sums = {"rows": before.rows + result.rows, "unexpected": before.unexpected + result.unexpected}
                    results[result.name] = result.model_copy(update=sums)
                rows = rows.rename({ROW: "row"}).with_columns(reason, sheet=pl.lit(sheet.name, pl.Categorical))
                if reason.null_count() < len(rows):
                    bad.append(_quarantined(rows, batch, sheet, kind))
                good.append(_kept(rows.filter(reason.is_null()), batch.filter(reason.is_null()), sheet, layout))
        unread = [sheet.name for sheet in sheets if all(sheet is not read for read, _ in chosen)]
    notes = [f"Sheets not read: {', '.join(unread)}."] if unread else []
    rows = pl.concat(good, how="diagonal", rechunk=False) if good else pl.DataFrame()
    return Reading(kind, rows, pl.concat(bad), rows_in, list(results.values()), notes)


def _labels(sheet: Sheet, layout: Layout) -> dict[str, str]:
    labels = {name: sheet.headers[found[0]] for name, found in layout.columns.items() if len(found) == 1}
    return labels | {f"{FLAG}{index}": sheet.headers[index] for index in layout.flags}


def _drop_unlabelled_total(rows: pl.DataFrame) -> pl.DataFrame:
    """A last row that holds only the sums of the counts above it."""
    if "successes" not in rows.columns or len(rows) < 3:
        return rows
    above, last = rows.head(-1), rows.row(-1, named=True)
    sums = all(last[name] is not None and last[name] == above[name].sum() for name in ("successes", "trials"))
    return above if sums and last["id"] is None and last["stratum"] == "nominal" else rows


def _quarantined(rows: pl.DataFrame, batch: pl.DataFrame, sheet: Sheet, kind: Kind) -> pl.DataFrame:
    failed = rows["reason"].is_not_null()
    rows = rows.filter(failed).with_columns(cells=pl.Series(cells_as_json(batch.filter(failed), sheet.headers)))
    if kind == "trials":
        # A footnote under the table is no lost trial. A row that is torn or has an outcome may be anyone's.
        outcome = pl.any_horizontal(pl.col(f"^({PROBLEM})?(success|successes)$").is_not_null())
        torn, alone = pl.col(FLAW).is_not_null(), pl.col("cells").str.count_matches('": "') == 1
        named = pl.coalesce("checkpoint_sha256", "checkpoint")
        rows = rows.with_columns(
            may_be_trial=torn | (~alone & (outcome | named.is_not_null())) | (alone & pl.col("success").is_not_null()),
            checkpoint=pl.when(~torn).then(named),
        )
    return QUARANTINE.conform(rows)


def _kept(rows: pl.DataFrame, batch: pl.DataFrame, sheet: Sheet, layout: Layout) -> pl.DataFrame:
    rows = rows.drop(FLAW, "reason", pl.selectors.starts_with(PROBLEM))
    if layout.kind != "log":
        return rows.with_columns(cells=pl.Series(cells_as_json(batch, sheet.headers), dtype=pl.String))
    flags = {
        FLAG + kind: pl.max_horizontal(pl.col(f"{FLAG}{i}") == "true" for i, k in layout.flags.items() if k == kind)
        for kind in layout.flags.values()
    }
    rows = rows.with_columns(**flags).drop(f"{FLAG}{index}" for index in layout.flags)
    empty = [name for name in rows.columns if rows[name].null_count() == len(rows) and name != "time"]
    return rows.drop(empty).with_columns(pl.col(pl.String).cast(pl.Categorical))  # Ten million rows must fit in memory.
