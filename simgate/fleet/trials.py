"""Turn checked rows into trials, and count each trial once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import time
from typing import Any

import polars as pl

from simgate.fleet import limits
from simgate.fleet.attribution import is_attributed
from simgate.fleet.lookalikes import find_lookalikes
from simgate.fleet.records import QUARANTINE, REMARKS, TRIALS
from simgate.fleet.subtotals import without_subtotals
from simgate.fleet.tables.cells import word_key
from simgate.policies.checkpoints import Checkpoint
from simgate.system.hashing import hash_value

Trial = dict[str, Any]
Place = tuple[str, int]
"""A row's sheet and number."""

_IDENTITY = ("task", "checkpoint", "checkpoint_sha256", "stratum", "robot", "time", "ref")
_ALTERED = (
    "a trial with the same id, time, checkpoint and stratum is on record with another outcome, split, origin or "
    "recording. If this is a new trial, give it its own id or time. To correct one, give it a higher `revision`"
)
_LOOKALIKE = (
    "it looks like a trial on record, with its id, time, robot or session edited, added or dropped, and a trial "
    "counts once. If this is a new trial, give it its own id and time. Otherwise ingest the file with --dismiss"
)
_OTHER_CELL = (
    "it differs from a trial on record only in the column `{column}`, which simgate does not read. If this is a new "
    "trial, give it its own id or time. Otherwise ingest the file with --dismiss"
)
_REREAD = "this row of this file is on record already, read another way, and a trial counts once"


@dataclass(frozen=True)
class RecordedTrials:
    """The stored trials that a file's trials are compared with."""

    trials: pl.DataFrame
    """Every version of the trials that have a bearing on the file."""
    remarks: pl.DataFrame
    checkpoints: Sequence[Checkpoint]
    batch: int
    """The batch that is being written, whose trials are not yet bound to their checkpoints."""


@dataclass(frozen=True)
class SortedTrialRows:
    """What became of a file's good rows."""

    new: list[Trial]
    rows_taken: int
    quarantine: pl.DataFrame
    remarks: list[Trial]
    """The remarks that are not yet on record."""


def latest_revisions(trials: pl.DataFrame) -> pl.DataFrame:
    """Drop the trials that a later revision replaced. A revision keeps the trial's age, and its place in the order."""
    version = pl.col("version").fill_null(0)
    is_revision = version > version.min().over("group")

    def of_original(column: str) -> pl.Expr:
        return pl.when(is_revision).then(pl.col(column).min().over("group")).otherwise(column)

    trials = trials.with_columns(first_batch=of_original("batch"), taken_at=of_original("taken_at"))
    return trials.filter(version == version.max().over("group"))


def trials_in(rows: pl.DataFrame) -> list[Trial]:
    """Return the single trials of a file's good rows, each with its id and group."""
    counted = map(_with_counts, _distinct_rows(rows))
    has_rows_of_counts = rows["successes"].count() > 0
    return _expand_counts(without_subtotals(list(counted)) if has_rows_of_counts else counted)


def _with_counts(row: Trial) -> Trial:
    row["successes"], row["trials"] = _counts_of(row)
    return row


def _distinct_rows(rows: pl.DataFrame) -> Iterator[Trial]:
    """Yield the rows with their own id as `ref`. A row with an id that repeats another in every cell is left out.

    An id that a row with another outcome shares, such as the name of a run, is no trial's own. Its rows all count.
    """
    earlier_cells = set()
    repeats = []
    outcomes = defaultdict(set)
    for row in rows.iter_rows(named=True):
        row["ref"] = row.pop("id")
        if row["ref"] is not None:
            outcomes[_labels_of(row)].add(row["success"])
        if row["ref"] is None or row["cells"] not in earlier_cells:
            yield row
        else:
            repeats.append(row)
        earlier_cells.add(row["cells"])
    yield from (row for row in repeats if len(outcomes[_labels_of(row)]) > 1)


def _labels_of(row: Trial) -> tuple[object, ...]:
    return tuple(row[name] for name in (*_IDENTITY, "version"))


def compare_with_record(
    rows: pl.DataFrame, in_file: list[Trial], on_record: RecordedTrials, source_sha256: str, source: str
) -> SortedTrialRows:
    """Sort a file's good rows, whose trials are `in_file`, into new trials, duplicates and conflicts with the record.

    A trial is known by its labels and its outcome. Where several share those, the file's n-th is the record's n-th, so
    a sheet that grows, or is sorted or saved another way, adds only its new rows.
    """
    stored = on_record.trials
    has_revisions = any(trial["version"] for trial in in_file)
    if stored.is_empty() and on_record.remarks.is_empty() and not has_revisions:
        remarks = [trial for trial in in_file if _has_remarks(trial)]
        return SortedTrialRows(in_file, len(set(map(_place, in_file))), QUARANTINE.of(), remarks)

    stored_ids = set(stored["id"])
    related = stored.filter(pl.col("group").is_in({trial["group"] for trial in in_file}))
    new = [trial for trial in in_file if trial["id"] not in stored_ids]
    reasons = _reasons_for_quarantine(in_file, new, related, on_record, source_sha256, source)

    accepted = TRIALS.of(trial for trial in new if _place(trial) not in reasons)
    current = latest_revisions(pl.concat([related, accepted]))
    added = current.filter(~pl.col("id").is_in(stored["id"].implode()))
    not_quarantined = [trial for trial in in_file if _place(trial) not in reasons]
    return SortedTrialRows(
        new=added.to_dicts(),
        rows_taken=added.n_unique(["sheet", "row"]) if len(added) else 0,
        quarantine=_rows_for_quarantine(_distinct_rows(rows), reasons),
        remarks=_new_remarks(not_quarantined, on_record.remarks).to_dicts(),
    )


def _has_remarks(trial: Trial) -> bool:
    return any(trial[name] for name in REMARKS.columns if name != "id")


def _place(row: Mapping[str, Any]) -> Place:
    return row["sheet"], row["row"]


def _rows_for_quarantine(rows: Iterable[Trial], reasons: dict[Place, str]) -> pl.DataFrame:
    quarantined = []
    for row in rows:
        if _place(row) in reasons:
            success = row["success"] and row["success"] == "true"
            # The remedy is to change the id or the time, so the corrected row cannot be recognised by those.
            row.update(reason=reasons[_place(row)], may_be_trial=True, success=success, ref=None, time=None)
            quarantined.append(row)
    return QUARANTINE.of(quarantined)


def _reasons_for_quarantine(
    in_file: list[Trial],
    new: list[Trial],
    related: pl.DataFrame,
    on_record: RecordedTrials,
    source_sha256: str,
    source: str,
) -> dict[Place, str]:
    """Return the reason for each row that conflicts with the record. Of several reasons, the last one stays.

    `related` are the stored trials that share a group with a trial in the file.
    """
    related_by_group = defaultdict(list)
    for old in related.iter_rows(named=True):
        related_by_group[old["group"]].append(old)
    stored = on_record.trials.with_columns(
        in_file=pl.col("group").is_in(list(related_by_group)),
        in_delivery=pl.col("batch") == on_record.batch,
    )

    reasons = {}
    unrelated = [trial for trial in new if not related_by_group[trial["group"]]]
    for lookalike in find_lookalikes(unrelated, stored, source, on_record.checkpoints):
        reasons[_place(lookalike)] = _LOOKALIKE
    for trial in _with_other_session(in_file, related, on_record.remarks):
        reasons[_place(trial)] = _LOOKALIKE
    for trial in _with_task_added(unrelated, stored.filter(is_attributed(on_record.checkpoints), source=source)):
        reasons[_place(trial)] = _LOOKALIKE
    for trial, column in _with_other_cells(in_file, related, on_record.remarks, source):
        reasons[_place(trial)] = _OTHER_CELL.format(column=column)

    file_ids = {trial["id"] for trial in in_file}
    counted = stored.filter(is_attributed(on_record.checkpoints), source_sha256=source_sha256)
    places_read_before = set(counted.select("sheet", "row").iter_rows())
    is_altered: dict[tuple[object, ...], bool] = {}  # The many trials of one row of counts share an answer.
    for trial in new:
        key = (trial["group"], trial["version"], trial["split"], trial["origin"])
        if key not in is_altered:
            is_altered[key] = any(_contradicts(trial, old, file_ids) for old in related_by_group[trial["group"]])
        if is_altered[key]:
            reasons[_place(trial)] = _ALTERED
        elif _place(trial) in places_read_before:
            reasons[_place(trial)] = _REREAD
    return reasons


def _with_other_session(in_file: list[Trial], related: pl.DataFrame, remarks: pl.DataFrame) -> Iterator[Trial]:
    """Yield the trials that differ from stored ones only in their session, which may have been renamed."""
    sessions_by_group = defaultdict(set)
    sessions = related.select("id", "group").join(remarks.drop_nulls("session"), on="id")
    for group, session in sessions.select("group", "session").iter_rows():
        sessions_by_group[group].add(session)
    unchanged_groups = {trial["group"] for trial in in_file if trial["session"] in sessions_by_group[trial["group"]]}
    for trial in in_file:
        if trial["session"] and sessions_by_group[trial["group"]] and trial["group"] not in unchanged_groups:
            yield trial


def _with_task_added(trials: list[Trial], of_same_name: pl.DataFrame) -> Iterator[Trial]:
    """Yield the trials that an earlier version of their file had, when its tasks were not given or not read."""
    unpaired = Counter(of_same_name.select("group", "success").iter_rows())
    for trial in trials:
        key = (_group_of(trial | {"task": None}), trial["success"]) if unpaired and trial["task"] else None
        if key and unpaired[key]:
            unpaired[key] -= 1
            yield trial


def _with_other_cells(
    in_file: list[Trial], related: pl.DataFrame, remarks: pl.DataFrame, source: str
) -> Iterator[tuple[Trial, str]]:
    """Yield each trial that has the labels of stored ones and differs from them in an unread column, with that column.

    A time of day settles that it is the same trial. In a file of the same name, a changed cell is a correction.
    """
    stored_cells = defaultdict(list)
    with_cells = related.filter(pl.col("source") != source).join(remarks.drop_nulls("other_cells"), on="id")
    for group, cells in with_cells.select("group", "other_cells").iter_rows():
        stored_cells[group].append(_cells_by_column(cells))
    for trial in in_file:
        has_clock = trial["time"] is not None and trial["time"].time() != time.min
        if has_clock or not trial["other_cells"]:
            continue
        cells = _cells_by_column(trial["other_cells"])
        differences = [_first_difference(cells, other) for other in stored_cells[trial["group"]]]
        if differences and all(differences):
            yield trial, str(differences[0])


def _cells_by_column(other_cells: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in other_cells.split("\n"))
    return {column: word_key(cell) for column, _, cell in pairs}


def _first_difference(cells: Mapping[str, str], others: Mapping[str, str]) -> str | None:
    return next((column for column, cell in cells.items() if others.get(column, cell) != cell), None)


def _new_remarks(trials: list[Trial], stored: pl.DataFrame) -> pl.DataFrame:
    remarks = REMARKS.of(trial for trial in trials if _has_remarks(trial))
    return remarks.join(stored, on=list(REMARKS.columns), how="anti", nulls_equal=True, maintain_order="left")


def _contradicts(trial: Trial, old: Trial, file_ids: set[str]) -> bool:
    """Return whether a new trial alters a stored trial of its group in a way that is not allowed."""
    if (trial["version"] or 0) == (old["version"] or 0):
        return old["id"] not in file_ids
    return any(trial[name] != old[name] for name in ("split", "origin"))  # No revision may change these.


def _counts_of(row: Trial) -> tuple[int | None, int]:
    """Return how many successes and how many trials a row stands for. A row with only scores has None successes."""
    if row["successes"] is None:
        return (None if row["success"] is None else int(row["success"] == "true")), 1
    total = row["successes"] + row["failures"] if row["trials"] is None else row["trials"]
    return int(row["successes"]), int(total)


def _group_of(row: Trial) -> str:
    labels = [str(row[name]) if name == "time" else word_key(str(row[name])) for name in _IDENTITY]
    return hash_value(labels)[:20]


def _expand_counts(rows: Iterable[Trial]) -> list[Trial]:
    """Return the single trials, each with its id and group. A row such as '45 of 50' gives 50 of them."""
    occurrences: Counter[str] = Counter()
    trials: list[Trial] = []
    for row in rows:
        limits.check(len(trials) + row["trials"], limits.RECORDS, "trials")
        group = _group_of(row)
        version = row["version"] or 0
        for index in range(row["trials"]):
            success = None if row["successes"] is None else index < row["successes"]
            # This text is hashed into stored ids, so it must never change.
            identity = f"{group}/{version:g}/{success}/{row['split']}/{row['origin']}"
            if row["scores"] or row["start_id"]:
                identity += f"/{row['scores']}/{row['start_id']}"
            if row["recording"]:
                identity += f"/{row['recording']}"
            occurrences[identity] += 1
            digest = hash_value([identity, occurrences[identity]])
            trials.append(row | {"id": f"tri-{digest[:16]}", "group": group, "success": success})
    return trials
