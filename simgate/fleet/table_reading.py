"""Read a table of trials, incidents or telemetry, and account for each row that is left out."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.column_readings import column_readings, unread_headers, unread_note
from simgate.fleet.contents import FileContents, with_row_labels
from simgate.fleet.contract import BAD_DATE, ExpectationResult, check_rows
from simgate.fleet.fields import TableKind
from simgate.fleet.filler import keep_records
from simgate.fleet.harm import reports_harm, sounds_severe
from simgate.fleet.layout import IsCheckpoint, TableLayout, choose_sheets, header_recogniser
from simgate.fleet.logs import lerobot
from simgate.fleet.logs.row_clock import with_row_clock
from simgate.fleet.logs.table import TableReader
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.other_columns import incident_details, with_remarks
from simgate.fleet.parsing import FLAG_PREFIX, PROBLEM_PREFIX, SIGNAL_PREFIX, cells_as_json, parse_batch
from simgate.fleet.records import QUARANTINE, ROW_LABELS
from simgate.fleet.scores import SCORE_PREFIX
from simgate.fleet.suite_checks import SuiteCheck
from simgate.fleet.suite_quarantine import apply_suite_result
from simgate.fleet.suites import Suites
from simgate.fleet.tables.base import FLAW, ROW, Sheet, read_as_one_batch
from simgate.fleet.tables.cells import OUTCOMES
from simgate.fleet.tables.formats import open_table
from simgate.fleet.triage.vocabulary import Vocabulary
from simgate.system.hashing import hash_value
from simgate.system.text import count, short_list, slug

IS_FILLED_IN = pl.any_horizontal(
    pl.col("start_id").is_null(),
    pl.col("success", "successes", "scores", "notes", "code", FLAW).is_not_null(),
    pl.selectors.starts_with(PROBLEM_PREFIX).is_not_null(),
)
"""False for a parsed trial that was planned and has not been run."""

Postpone = Callable[["RowCollector"], None]
"""Takes over the duty to `finish` a collector, which it may do once the file is closed."""


def read_table(
    path: Path,
    mapping: SourceMapping,
    contents: FileContents,
    contract: bool,
    suites: Suites,
    lerobot_info: bytes | None = None,
    vocabulary: Vocabulary | None = None,
    postpone: Postpone | None = None,
    is_checkpoint: IsCheckpoint = bool,
) -> None:
    """Fill `contents` from a table. `lerobot_info` is the info.json of the LeRobot dataset that it is part of."""
    if mapping.kind == "results":
        raise InputError("it holds a simulator's results, which `simgate results import` takes.")
    with open_table(path, header_recogniser(mapping), mapping.encoding) as sheets:
        code_page = sheets[0].guessed_code_page
        if code_page:
            contents.notes.append(f"Read as {code_page}. If its accents look wrong, set `encoding` in a mapping.")
        if lerobot_info:
            sheets = [lerobot.with_feature_names(sheet, lerobot.read_info(lerobot_info)) for sheet in sheets]
            mapping = mapping.model_copy(update={"kind": mapping.kind or "log"})
        sheets = [with_row_clock(sheet, mapping) for sheet in sheets]
        chosen = choose_sheets(sheets, mapping, is_checkpoint)
        first_sheet, first_layout = chosen[0]
        contents.kind = first_layout.kind
        collector = RowCollector(contents, mapping, contract, suites, vocabulary or Vocabulary())
        for sheet, layout in chosen:
            collector.add_sheet(sheet, layout)
        contents.sheets = [sheet.name for sheet, _ in chosen]
        unread = [sheet for sheet in sheets if sheet.name not in contents.sheets]
        contents.unread_sheets = {sheet.name: _hash_cells(sheet) for sheet in unread if _contains_a_table(sheet)}

    if unread:
        names = ", ".join(sheet.name for sheet in unread)
        contents.notes.append(f"Sheets not read: {names}.")
    if contents.kind == "log":
        contents.notes += _log_notes(first_sheet, first_layout)
    contents.notes += first_layout.notes
    readings = [reading for sheet, layout in chosen for reading in column_readings(sheet, layout, mapping)]
    contents.columns = list(dict.fromkeys(readings))
    unread_columns = unread_headers(contents.columns)
    if unread_columns:
        contents.notes.append(unread_note(unread_columns, contents.kind))
    if postpone:
        postpone(collector)
    else:
        collector.finish()


@dataclass(frozen=True)
class LoadedSheet:
    """A sheet of trials or incidents, with all of its cells in memory."""

    sheet: Sheet
    layout: TableLayout
    cells: pl.DataFrame


class RowCollector:
    """Parses and checks a file's batches, and separates the good rows from those for quarantine.

    Throughout, `batch` has the cells as the file gives them, and `rows` has the same rows parsed into fields.
    """

    def __init__(
        self, contents: FileContents, mapping: SourceMapping, contract: bool, suites: Suites, vocabulary: Vocabulary
    ) -> None:
        self.loaded: list[LoadedSheet] = []
        """The sheets that `finish` has yet to check. A log is never among them, since it is checked as it is read."""
        self.mapping = mapping
        self.vocabulary = vocabulary
        self._contents = contents
        self._kind = contents.kind
        self._contract = contract
        self._telemetry = TableReader(contents.log)
        expectations = suites.for_kind(contents.kind)
        self._suite_check = SuiteCheck(expectations, mapping) if expectations else None
        self._is_finished = False
        self._good: list[pl.DataFrame] = []
        self._quarantined: list[pl.DataFrame] = []

    @property
    def has_suite(self) -> bool:
        """Whether a custom suite checks the file as a whole."""
        return self._suite_check is not None

    def add_sheet(self, sheet: Sheet, layout: TableLayout) -> None:
        self._contents.log.metadata |= sheet.metadata
        batches = sheet.batches() if self._kind == "log" else read_as_one_batch(sheet)
        for batch in batches:
            self._contents.total_rows += len(batch)
            if self._kind == "log":
                self._add_batch(batch, sheet, layout)
            else:
                self.loaded.append(LoadedSheet(sheet, layout, batch))

    def finish(self) -> None:
        """Check the loaded sheets and complete the contents, unless that has been done."""
        if self._is_finished:
            return
        self._is_finished = True
        for table in self.loaded:
            self._add_batch(table.cells, table.sheet, table.layout)
        self._contents.quarantine = pl.concat([QUARANTINE.of(), *self._quarantined])
        if self._good:
            self._contents.rows = pl.concat(self._good, how="diagonal")
        suite_result = self._suite_check.run() if self._suite_check else None
        if suite_result:
            apply_suite_result(self._contents, suite_result, self.vocabulary)

    def finish_with(self, good_rows: pl.DataFrame, results: list[ExpectationResult]) -> None:
        """Complete the contents with rows that were checked in a pool, and all passed."""
        self._is_finished = True
        self._contents.rows = good_rows
        self._contents.good_rows = len(good_rows)
        self._add_results(results)

    def _add_batch(self, batch: pl.DataFrame, sheet: Sheet, layout: TableLayout) -> None:
        batch = keep_records(batch, sheet.headers, layout, self.mapping)
        if batch.is_empty():
            return
        rows = drop_unlabelled_total(parse_batch(batch, layout, self.mapping))
        if self._kind == "trials":
            rows = self._drop_unrun_trials(rows)
            if rows.is_empty():
                return
        batch = batch.head(len(rows))
        reasons = rows[FLAW]
        if self._contract:
            reasons, results = check_contract(rows, sheet, layout)
            self._add_results(results)
        self._contents.good_rows += reasons.null_count()
        if self._kind == "log":
            self._add_telemetry(rows, reasons, sheet, layout)
        if self._suite_check:
            passed = reasons.is_null()
            self._suite_check.add(rows.filter(passed), batch.filter(passed), sheet, layout)

        rows = with_other_columns(rows, batch, sheet, layout, self.vocabulary)
        if reasons.count():
            with_reasons = rows.with_columns(reason=reasons)
            self._quarantined.append(_rows_for_quarantine(with_reasons, batch, sheet, self._kind, self.vocabulary))
            bad_rows = sum(len(part) for part in self._quarantined)
            first_reason = self._quarantined[0]["reason"][0]
            limits.check(bad_rows, limits.RECORDS, "bad rows", f"The first: {first_reason}.")
        if self._kind != "log":
            self._good.append(as_good_rows(rows, batch, sheet).filter(reasons.is_null()))

    def _drop_unrun_trials(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Drop the blank rows at the end of a planned sheet. One further up stays, as it may be an omitted failure."""
        last_filled_in = max(rows.select(IS_FILLED_IN).to_series().arg_true(), default=-1)
        unrun = len(rows) - 1 - last_filled_in
        if not unrun:
            return rows
        verb = "has" if unrun == 1 else "have"
        self._contents.notes.append(f"{count(unrun, 'planned trial')} at its end {verb} not been run yet.")
        self._contents.last_unrun = rows["id"][-1]
        return rows.head(-unrun)

    def _add_results(self, results: list[ExpectationResult]) -> None:
        """Add the rules' results for one batch to the file's totals."""
        totals = self._contents.expectations
        for name, result in {result.name: result for result in results}.items():
            earlier = totals.get(name)
            if earlier:
                sums = {"rows": earlier.rows + result.rows, "unexpected": earlier.unexpected + result.unexpected}
                result = result.model_copy(update=sums)
            totals[name] = result

    def _add_telemetry(self, rows: pl.DataFrame, reasons: pl.Series, sheet: Sheet, layout: TableLayout) -> None:
        """Record each row with a usable time. One bad cell must not hide a flag beside it, nor look like a gap."""
        has_plausible_date = reasons.is_null() | ~reasons.str.starts_with(BAD_DATE)
        timed = rows.filter(has_plausible_date, pl.col(FLAW).is_null(), pl.col("time").is_not_null())
        if len(timed):
            self._telemetry.add_rows(timed, layout, sheet.headers)


def check_contract(rows: pl.DataFrame, sheet: Sheet, layout: TableLayout) -> tuple[pl.Series, list[ExpectationResult]]:
    """Return each parsed row's reason for quarantine, or null, and the result of each rule."""
    has_dates = "time" not in layout.scales
    return check_rows(rows, layout.kind, _headers_by_field(sheet, layout), has_dates)


def with_other_columns(
    rows: pl.DataFrame, batch: pl.DataFrame, sheet: Sheet, layout: TableLayout, vocabulary: Vocabulary
) -> pl.DataFrame:
    """Add each parsed row's place, and what its other columns say. A pool needs this to work row by row."""
    rows = rows.rename({ROW: "row"}).with_columns(sheet=pl.lit(sheet.name))
    if layout.kind != "log":
        rows = rows.with_columns(incident_details(batch, sheet, layout, vocabulary))
    if layout.kind == "trials":
        rows = with_remarks(rows, batch, sheet, layout)
        # The cells of a row that did not split properly may lie under the wrong headers.
        rows = rows.with_columns(may_be_severe=pl.col(FLAW).is_null() & reports_harm(rows, vocabulary))
    return rows


def as_good_rows(rows: pl.DataFrame, batch: pl.DataFrame, sheet: Sheet) -> pl.DataFrame:
    """Give rows the columns of `FileContents.rows`."""
    cells = pl.Series("cells", cells_as_json(batch, sheet.headers), pl.String)
    return rows.with_columns(cells).drop(FLAW, pl.selectors.starts_with(PROBLEM_PREFIX))


def drop_unlabelled_total(rows: pl.DataFrame) -> pl.DataFrame:
    """Drop a last row that only sums the counts above it, or that is labelled All."""
    if "successes" not in rows.columns or len(rows) < 3:
        return rows
    above = rows.head(-1)
    last = rows.row(-1, named=True)
    if last["success"] is not None or last[FLAW]:
        return rows
    is_sum = all(last[name] is not None and last[name] == above[name].sum() for name in ("successes", "trials"))
    is_unlabelled = last["id"] is None and last["stratum"] == "nominal"
    if is_sum and (is_unlabelled or last["stratum"] == "all"):
        return above
    return above if str(last["checkpoint"]).lower() == "all" else rows


def _headers_by_field(sheet: Sheet, layout: TableLayout) -> dict[str, str]:
    headers = {name: sheet.headers[indices[0]] for name, indices in layout.columns.items() if len(indices) == 1}
    for number, (index, _) in enumerate(layout.flags):
        headers[f"{FLAG_PREFIX}{number}"] = sheet.headers[index]
    for index in layout.signals:
        headers[f"{SIGNAL_PREFIX}{index}"] = sheet.headers[index]
    for name, score in layout.scores.items():
        headers[SCORE_PREFIX + name] = sheet.headers[score.index]
    return headers


def _rows_for_quarantine(
    rows: pl.DataFrame, batch: pl.DataFrame, sheet: Sheet, kind: TableKind, vocabulary: Vocabulary
) -> pl.DataFrame:
    """Return the rows that have a `reason`, as QUARANTINE stores them."""
    has_failed = rows["reason"].is_not_null()
    cells = pl.Series(cells_as_json(batch.filter(has_failed), sheet.headers))
    failed = rows.filter(has_failed).with_columns(cells=cells)
    if kind == "log":
        return QUARANTINE.conform(failed.select("sheet", "row", "reason", "cells"))
    if kind == "trials":
        checkpoints = rows.filter(~has_failed)["checkpoint"].unique()
        failed = failed.with_columns(may_be_trial=_may_be_trial(checkpoints))
        failed = failed.with_columns(may_be_severe=pl.col("may_be_severe") & pl.col("may_be_trial"))
    elif kind == "incidents":
        failed = failed.with_columns(may_be_severe=_may_be_severe(failed.columns) | sounds_severe(failed, vocabulary))

    # Forget the labels by which the corrected row could not be recognised. A refused date has to change, and the
    # cells of a row that did not split properly may lie under the wrong headers.
    time_unless_refused = pl.when(~pl.col("reason").str.starts_with(BAD_DATE)).then("time")
    labelled = QUARANTINE.conform(with_row_labels(failed).with_columns(time=time_unless_refused))
    return labelled.with_columns(pl.when(failed[FLAW].is_null()).then(pl.col(ROW_LABELS)))


def _may_be_trial(checkpoints: pl.Series) -> pl.Expr:
    """Tell a bad trial from a footnote under the table. `checkpoints` are those that the good rows name."""
    is_malformed = pl.col(FLAW).is_not_null()
    has_one_cell = pl.col("cells").str.count_matches('": "') == 1
    has_outcome_cell = pl.any_horizontal(
        pl.col(f"^({PROBLEM_PREFIX})?(success|successes|{SCORE_PREFIX}.*)$").is_not_null()
    )
    has_checkpoint_cell = pl.coalesce("checkpoint_sha256", "checkpoint").is_not_null()
    # A footnote fills one cell too, so a lone cell must be a real outcome or a known checkpoint.
    has_real_outcome = pl.col("success").is_not_null()
    has_known_checkpoint = pl.col("checkpoint").is_in(checkpoints.implode()).fill_null(False)
    return (
        is_malformed
        | (~has_one_cell & (has_outcome_cell | has_checkpoint_cell))
        | (has_one_cell & (has_real_outcome | has_known_checkpoint))
    )


def _may_be_severe(columns: list[str]) -> pl.Expr:
    """Select the reports that are rated severe or must-fix, or whose rating cannot be read."""
    signs = [pl.col("severity") == "severe", pl.col("must_fix") == "true", pl.col(FLAW).is_not_null()]
    for problem in (PROBLEM_PREFIX + "severity", PROBLEM_PREFIX + "must_fix"):
        if problem in columns:
            signs.append(pl.col(problem).is_not_null())
    return pl.any_horizontal(signs)


def _contains_a_table(sheet: Sheet) -> bool:
    """Return whether a worksheet could contain trials or incidents. A title, or one column of prose, cannot."""
    cells = list(sheet.headers)
    for row in sheet.head.drop(ROW, FLAW).iter_rows():
        filled = [cell for cell in row if cell]
        if len(filled) > 1:
            return True
        cells += filled
    return any(slug(cell) in OUTCOMES for cell in cells)


def _hash_cells(sheet: Sheet) -> str:
    batch_hashes = [hash_value(batch.rows()) for batch in sheet.batches()]
    return hash_value([sheet.name, sheet.headers, batch_hashes])


def _log_notes(sheet: Sheet, layout: TableLayout) -> list[str]:
    """Return a note on the role that each column of a log was given, since a name can mislead."""
    headers_by_role: dict[str, list[str]] = {}
    for index, _ in layout.flags:
        headers_by_role.setdefault("flag", []).append(sheet.headers[index])
    for index, channel in layout.signals.items():
        headers_by_role.setdefault(channel.role, []).append(sheet.headers[index])
    parts = []
    for role, headers in headers_by_role.items():
        distinct_headers = list(dict.fromkeys(headers))
        parts.append(f"{role}: {short_list(distinct_headers, 2)}")
    return [f"Read as {'; '.join(parts)}."] if parts else []
