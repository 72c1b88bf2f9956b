"""Read one file into checked rows or recordings, and account for each row that is left out."""

import posixpath
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from simgate.errors import InputError
from simgate.fleet import limits
from simgate.fleet.contract import ExpectationResult, check_rows
from simgate.fleet.fields import FIELDS, Kind
from simgate.fleet.layout import TableLayout, choose_sheets, recogniser
from simgate.fleet.logs import lerobot, sqlite_bag
from simgate.fleet.logs.containers import Bag, ReadBag
from simgate.fleet.logs.readers import BAG_READERS, write_as_parquet
from simgate.fleet.logs.recording import Log
from simgate.fleet.logs.table import TableReader
from simgate.fleet.mapping import SourceMapping
from simgate.fleet.packing import head_of, unpacked
from simgate.fleet.parsing import FLAG, PROBLEM, SIGNAL, cells_as_json, drop_filler, drop_log_filler, parse_batch
from simgate.fleet.plugins import FleetPlugins
from simgate.fleet.records import QUARANTINE, ROW_LABELS
from simgate.fleet.scores import SCORE
from simgate.fleet.sources.base import FileSource
from simgate.fleet.sources.files import BAG_SUFFIXES, ROSBAG2_INFO, suffix_of
from simgate.fleet.tables.base import FLAW, ROW, Sheet, whole_sheet
from simgate.fleet.tables.cells import NO_VALUE, OUTCOMES, YES_NO
from simgate.fleet.tables.formats import open_table
from simgate.system.hashing import hash_value
from simgate.system.text import count, slug, some

_SPOOLED_BYTES = 64 << 20


@dataclass
class FileContents:
    log: Log
    """Empty unless the file is a log."""
    kind: Kind = "log"
    unit: str = "row"
    rows: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The good rows of trials or incidents: `sheet`, `row`, the kind's fields, and `cells`."""
    rows_in: int = 0
    good: int = 0
    quarantine: pl.DataFrame = field(default_factory=QUARANTINE.of)
    expectations: dict[str, ExpectationResult] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    sheets: list[str] = field(default_factory=list)
    """The worksheets that were read."""
    unread_sheets: dict[str, str] = field(default_factory=dict)
    """By name: a hash of the cells of each other worksheet that holds a table."""
    last_unrun: str | None = None

    def labelled_rows(self, new: pl.DataFrame, quarantine: pl.DataFrame) -> pl.DataFrame:
        """Return each row with its ROW_LABELS, and `is_new` unless it only repeats the record."""
        columns = ["sheet", "row", *ROW_LABELS]
        good = QUARANTINE.conform(_with_labels(self.rows)) if len(self.rows) else QUARANTINE.of()
        bad = quarantine.join(good, on=["sheet", "row"], how="anti", nulls_equal=True)
        places = pl.concat([new.select("sheet", "row"), quarantine.select("sheet", "row")])
        rows = pl.concat([good, bad]).select(columns)
        marked = places.unique().with_columns(is_new=True)
        return rows.join(marked, on=["sheet", "row"], how="left", nulls_equal=True, maintain_order="left")


@contextmanager
def read_file(
    path: Path, name: str, source: FileSource, mapping: SourceMapping, plugins: FleetPlugins, contract: bool = True
) -> Iterator[FileContents]:
    """`path` holds the file that `source` calls `name`. Without `contract`, a cell that cannot be read is a blank."""
    with tempfile.SpooledTemporaryFile(_SPOOLED_BYTES, prefix="simgate-") as spool:
        reading = FileContents(Log(spool))
        with unpacked(path) as plain:
            head = head_of(plain)
            read_bag = next((reader.messages for reader in BAG_READERS if head.startswith(reader.magic)), None)
            if suffix_of(name) in plugins.readers:
                with tempfile.TemporaryDirectory(prefix="simgate-") as scratch:
                    table = write_as_parquet(plugins.readers[suffix_of(name)], plain, Path(scratch))
                    _read_table(
                        table, mapping.model_copy(update={"kind": mapping.kind or "log"}), reading, None, contract
                    )
            elif read_bag:
                info = source.companion(posixpath.join(posixpath.dirname(name), ROSBAG2_INFO))
                reading.log.metadata |= sqlite_bag.custom_data(info)
                _read_bag(plain, read_bag, mapping, reading)
            elif suffix_of(name) in BAG_SUFFIXES:
                raise InputError(
                    "it does not start as an MCAP file, a ROS 2 database or a ROS 1 bag of version 2 does."
                )
            else:
                dataset = lerobot.dataset_of(name)
                info = source.companion(dataset + lerobot.INFO) if dataset is not None else None
                _read_table(plain, mapping, reading, info, contract)
        yield reading


def _read_bag(path: Path, read_bag: ReadBag, mapping: SourceMapping, reading: FileContents) -> None:
    from simgate.fleet.logs.bags import BagRecorder  # The ROS types take a while to import.

    if mapping.kind not in (None, "log"):
        raise InputError(f"it is a robot's log, and cannot be read as {mapping.kind}.")
    bag, reader = Bag(), BagRecorder(reading.log.of(None), mapping)
    reader.take(read_bag(path, bag))
    reading.unit, reading.good = "message", reader.read.total()
    reading.rows_in = reading.good + reader.skipped.total() + len(reader.unreadable)
    if bag.damage and not reading.rows_in:
        raise InputError(f"{bag.damage[0]}, before its first message.")
    if bag.damage:
        read = f"{count(reading.rows_in, 'message')} could be read, the last of them at {reader.last_time}"
        reading.notes.append(f"Damaged: {some(bag.damage)}. {read}.")
    reading.notes += reader.notes()
    reading.log.metadata |= bag.metadata
    reading.quarantine = QUARANTINE.of(
        {"row": row, "sheet": topic, "reason": why} for row, topic, why in reader.unreadable
    )


def _read_table(path: Path, mapping: SourceMapping, reading: FileContents, info: bytes | None, contract: bool) -> None:
    if mapping.kind == "results":
        raise InputError("it holds a simulator's results, which `simgate results import` takes.")
    good, bad, telemetry = [], [QUARANTINE.of()], TableReader(reading.log)
    with open_table(path, recogniser(mapping)) as sheets:
        if info:
            sheets = [lerobot.with_names(sheet, lerobot.read_info(info)) for sheet in sheets]
            mapping = mapping.model_copy(update={"kind": mapping.kind or "log"})
        chosen = choose_sheets(sheets, mapping)
        kind = reading.kind = chosen[0][1].kind
        for sheet, layout in chosen:
            reading.log.metadata |= sheet.metadata
            for batch in sheet.batches() if kind == "log" else whole_sheet(sheet):
                reading.rows_in += len(batch)
                if kind == "log":
                    batch = drop_log_filler(batch, sheet.headers, layout)
                else:
                    batch = drop_filler(batch, sheet.headers, layout.read, layout.free_text)
                if batch.is_empty():
                    continue
                rows = drop_unlabelled_total(parse_batch(batch, layout, mapping))
                if kind == "trials" and (unrun := _not_yet_run(rows)):
                    reading.notes.append(
                        f"{count(unrun, 'planned trial')} at its end {'has' if unrun == 1 else 'have'} "
                        "not been run yet."
                    )
                    reading.last_unrun = rows["id"][-1]
                    if (rows := rows.head(-unrun)).is_empty():
                        continue
                batch, reason = batch.head(len(rows)), _check(rows, sheet, layout, reading) if contract else rows[FLAW]
                reading.good += reason.null_count()
                if kind == "log":
                    # One bad cell must not hide a flag beside it, nor look like a gap.
                    timely = reason.is_null() | ~reason.str.starts_with("its date")
                    if len(timed := rows.filter(timely, pl.col(FLAW).is_null(), pl.col("time").is_not_null())):
                        telemetry.take(timed, layout, sheet.headers)
                rows = rows.rename({ROW: "row"}).with_columns(reason=reason, sheet=pl.lit(sheet.name))
                if reason.count():
                    bad.append(_quarantined(rows, batch, sheet, kind))
                    limits.check(sum(map(len, bad)), limits.RECORDS, "bad rows", f"The first: {bad[1]['reason'][0]}.")
                if kind != "log":
                    cells = pl.Series("cells", cells_as_json(batch, sheet.headers), pl.String)
                    rows = rows.with_columns(cells, _details(batch, sheet, layout))
                    if kind == "trials":
                        rows = _with_remarks(rows, batch, sheet, layout)
                    good.append(rows.filter(reason.is_null()))
        reading.sheets = [sheet.name for sheet, _ in chosen]
        unread = [sheet for sheet in sheets if sheet.name not in reading.sheets]
        reading.unread_sheets = {sheet.name: _hash_cells(sheet) for sheet in unread if _holds_a_table(sheet)}
    reading.notes += [f"Sheets not read: {', '.join(sheet.name for sheet in unread)}."] if unread else []
    reading.notes += (_log_notes if kind == "log" else _column_notes)(*chosen[0])
    reading.quarantine = pl.concat(bad)
    if good:
        reading.rows = pl.concat(good, how="diagonal").drop(FLAW, "reason", pl.selectors.starts_with(PROBLEM))


def _holds_a_table(sheet: Sheet) -> bool:
    """Say whether a worksheet could hold trials or incidents. A title, or one column of prose, cannot."""
    rows = [[cell for cell in row if cell] for row in sheet.head.drop(ROW, FLAW).iter_rows()]
    cells = (cell for row in (sheet.headers, *rows) for cell in row)
    return any(len(row) > 1 for row in rows) or any(slug(cell) in OUTCOMES for cell in cells)


def _hash_cells(sheet: Sheet) -> str:
    return hash_value([sheet.name, sheet.headers, [hash_value(batch.rows()) for batch in sheet.batches()]])


def _not_yet_run(rows: pl.DataFrame) -> int:
    """The rows of a trial sheet below the last that was touched. A blank one above that may be a failure left out."""
    said = pl.col("success", "successes", "scores", "notes", "code", FLAW), pl.selectors.starts_with(PROBLEM)
    touched = rows.select(
        pl.any_horizontal(pl.col("start_id").is_null(), *(one.is_not_null() for one in said))
    ).to_series()
    return len(rows) - 1 - max(touched.arg_true(), default=-1)


def _check(rows: pl.DataFrame, sheet: Sheet, layout: TableLayout, reading: FileContents) -> pl.Series:
    labels = {name: sheet.headers[found[0]] for name, found in layout.columns.items() if len(found) == 1}
    labels |= {f"{FLAG}{number}": sheet.headers[index] for number, (index, _) in enumerate(layout.flags)}
    labels |= {f"{SIGNAL}{index}": sheet.headers[index] for index in layout.signals}
    labels |= {SCORE + name: sheet.headers[score.index] for name, score in layout.scores.items()}
    reason, checked = check_rows(rows, layout.kind, labels, dated="time" not in layout.scales)
    for result in {result.name: result for result in checked}.values():
        if before := reading.expectations.get(result.name):
            sums = {"rows": before.rows + result.rows, "unexpected": before.unexpected + result.unexpected}
            result = result.model_copy(update=sums)
        reading.expectations[result.name] = result
    return reason


def _unread(sheet: Sheet, layout: TableLayout) -> list[int]:
    return [index for index, header in enumerate(sheet.headers) if header and index not in layout.read]


def _details(batch: pl.DataFrame, sheet: Sheet, layout: TableLayout) -> pl.Series:
    """The words in a report's other columns, for triage. A yes under `Injury` says 'Injury'."""
    said = []
    for index in _unread(sheet, layout) if layout.kind == "incidents" else []:
        text, header = pl.col(str(index)).cast(pl.String).str.strip_chars(), sheet.headers[index]
        answer = text.str.to_lowercase().replace_strict(YES_NO, default=None)
        worded = text.str.contains(r"\p{L}{3}") & answer.is_null()
        said.append(pl.when(answer == "true").then(pl.lit(header)).when(worded).then(pl.lit(f"{header}: ") + text))
    joined = pl.concat_str(*said, pl.lit(None, pl.String), separator="; ", ignore_nulls=True).replace("", None)
    return batch.with_columns(details=joined)["details"]


def _with_remarks(rows: pl.DataFrame, batch: pl.DataFrame, sheet: Sheet, layout: TableLayout) -> pl.DataFrame:
    """Add what each trial's row says that could tell of harm: `violation` and `text`, as REMARKS has them."""
    flag_headers = FIELDS["trials"]["violation"].headers.split()
    unread = _unread(sheet, layout)
    flagged = [*layout.columns.get("violation", []), *(i for i in unread if slug(sheet.headers[i]) in flag_headers)]
    denials = [*NO_VALUE, "ok", "safe", *(word for word, meaning in YES_NO.items() if meaning == "false")]
    violations = []
    for index in flagged:
        cell = pl.col(str(index)).cast(pl.String).str.strip_chars()
        is_denied = cell.str.to_lowercase().is_in(denials) | cell.str.contains(r"^0+[.,]0*$")
        violations.append(pl.when(~is_denied).then(pl.lit(f"{sheet.headers[index]}: ") + cell))
    cells = (pl.col(str(index)).cast(pl.String) for index in (*layout.free_text, *unread))
    prose = (pl.when(cell.str.contains(r"\p{L}{4}")).then(cell) for cell in cells)

    def joined(parts: Iterable[pl.Expr]) -> pl.Expr:
        return pl.concat_str(*parts, pl.lit(None, pl.String), separator=". ", ignore_nulls=True).replace("", None)

    return rows.with_columns(batch.with_columns(violation=joined(violations), text=joined(prose))["violation", "text"])


def _column_notes(sheet: Sheet, layout: TableLayout) -> list[str]:
    headers = (sheet.headers[index][:40] for index in _unread(sheet, layout))
    unread = some([one for one in headers if not ("start_id" in layout.columns and one.startswith("start "))], 8)
    return [f"Columns {'read only as text' if layout.kind == 'incidents' else 'not read'}: {unread}."] if unread else []


def _log_notes(sheet: Sheet, layout: TableLayout) -> list[str]:
    """What was taken for what, since a name can mislead."""
    roles: dict[str, list[str]] = {}
    for index, role in [*((i, "flag") for i, _ in layout.flags), *((i, c.role) for i, c in layout.signals.items())]:
        roles.setdefault(role, []).append(sheet.headers[index])
    listed = [f"{role}: {some(list(dict.fromkeys(headers)), 2)}" for role, headers in roles.items()]
    return [f"Read as {'; '.join(listed)}."] if listed else []


def drop_unlabelled_total(rows: pl.DataFrame) -> pl.DataFrame:
    """A last row that holds only the sums of the counts above it, or is headed All."""
    if "successes" not in rows.columns or len(rows) < 3:
        return rows
    above, last = rows.head(-1), rows.row(-1, named=True)
    sums = all(last[name] is not None and last[name] == above[name].sum() for name in ("successes", "trials"))
    unlabelled = sums and last["id"] is None and last["stratum"] == "nominal"
    return above if unlabelled or "all" in (str(last["checkpoint"]).lower(), last["stratum"] if sums else "") else rows


def _quarantined(rows: pl.DataFrame, batch: pl.DataFrame, sheet: Sheet, kind: Kind) -> pl.DataFrame:
    failed = rows["reason"].is_not_null()
    checkpoints = rows.filter(~failed)["checkpoint"].unique().implode()
    rows = rows.filter(failed).with_columns(cells=pl.Series(cells_as_json(batch.filter(failed), sheet.headers)))
    if kind == "trials":
        # A footnote under the table is no lost trial. A row that is torn or has an outcome may be anyone's.
        outcome = pl.any_horizontal(pl.col(f"^({PROBLEM})?(success|successes|{SCORE}.*)$").is_not_null())
        torn, alone = pl.col(FLAW).is_not_null(), pl.col("cells").str.count_matches('": "') == 1
        named = pl.coalesce("checkpoint_sha256", "checkpoint")
        rows = rows.with_columns(
            may_be_trial=torn
            | (~alone & (outcome | named.is_not_null()))
            | (alone & (pl.col("success").is_not_null() | pl.col("checkpoint").is_in(checkpoints).fill_null(False))),
        )
    elif kind == "incidents":
        grave = [pl.col("severity") == "severe", pl.col("must_fix") == "true", pl.col(FLAW).is_not_null()]
        unread = [pl.col(name).is_not_null() for name in (PROBLEM + "severity", PROBLEM + "must_fix") if name in rows]
        rows = rows.with_columns(may_be_severe=pl.any_horizontal(*grave, *unread))
    if kind == "log":
        return QUARANTINE.conform(rows.select("sheet", "row", "reason", "cells"))
    # A torn row's cells may lie under the wrong headers, and a date that was refused has to change.
    rows = _with_labels(rows).with_columns(time=pl.when(~pl.col("reason").str.starts_with("its date")).then("time"))
    return QUARANTINE.conform(rows).with_columns(pl.when(rows[FLAW].is_null()).then(pl.col(ROW_LABELS)))


def _with_labels(rows: pl.DataFrame) -> pl.DataFrame:
    """Give parsed rows the names and the types of ROW_LABELS."""
    rows = rows.rename({"id": "ref"})
    if "success" not in rows.columns:
        return rows
    return rows.with_columns(
        success=pl.col("success") == "true", checkpoint=pl.coalesce("checkpoint_sha256", "checkpoint")
    )
