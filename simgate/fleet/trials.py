"""From checked rows to trials, each counted once."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from simgate.fleet import limits
from simgate.fleet.attribution import is_attributed
from simgate.fleet.lookalikes import find_lookalikes
from simgate.fleet.records import QUARANTINE, REMARKS, TRIALS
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
    "counts once. If this is a new trial, give it its own id and time. Otherwise take the file in with --dismiss"
)
_REREAD = "this row of this file is on record already, read another way, and a trial counts once"


@dataclass(frozen=True)
class RecordedTrials:
    """What a file's trials are compared with."""

    trials: pl.DataFrame
    """Every version of each."""
    remarks: pl.DataFrame
    checkpoints: Sequence[Checkpoint]
    batch: int
    """The one that is being written, whose trials are not yet bound to their checkpoints."""


@dataclass(frozen=True)
class SortedTrialRows:
    """What became of a file's good rows."""

    new: pl.DataFrame
    rows_taken: int
    quarantine: pl.DataFrame
    remarks: pl.DataFrame
    """Those that are not yet on record."""


def latest(trials: pl.DataFrame) -> pl.DataFrame:
    """Without those that a later revision replaced. A revision keeps the trial's age, and its place in the order."""
    version = pl.col("version").fill_null(0)
    first_batch, taken_at = (
        pl.when(version > version.min().over("group")).then(pl.col(name).min().over("group")).otherwise(name)
        for name in ("batch", "taken_at")
    )
    return trials.with_columns(first_batch=first_batch, taken_at=taken_at).filter(
        version == version.max().over("group")
    )


def sort_trials(rows: pl.DataFrame, on_record: RecordedTrials, source_sha256: str, source: str) -> SortedTrialRows:
    """Tell new trials from those on record.

    A trial is known by its labels and its outcome. Where several share those, the file's n-th is the record's n-th, so
    a sheet that grows, or is sorted or saved another way, adds only its new rows.
    """
    rows = rows.rename({"id": "ref"}).filter(pl.col("ref").is_null() | pl.col("cells").is_first_distinct())
    in_file = _expand(rows)
    stored = on_record.trials
    stored_ids = set(stored["id"])
    related = stored.filter(pl.col("group").is_in({trial["group"] for trial in in_file}))
    new = [trial for trial in in_file if trial["id"] not in stored_ids]
    reasons = dict(_reasons_for_quarantine(in_file, new, related, on_record, source_sha256, source))
    kept = [trial for trial in new if _place(trial) not in reasons]
    fresh = latest(pl.concat([related, TRIALS.of(kept)])).filter(~pl.col("id").is_in(stored["id"].implode()))
    refused = [
        # Its id and its time are left out of its labels, since the remedy is to change those.
        row
        | {"reason": reasons[_place(row)], "may_be_trial": True, "ref": None, "time": None}
        | {"success": row["success"] and row["success"] == "true"}
        for row in rows.iter_rows(named=True)
        if _place(row) in reasons
    ]
    return SortedTrialRows(
        new=fresh,
        rows_taken=fresh.n_unique(["sheet", "row"]) if len(fresh) else 0,
        quarantine=QUARANTINE.of(refused),
        remarks=_new_remarks([trial for trial in in_file if _place(trial) not in reasons], on_record.remarks),
    )


def _place(row: Trial) -> Place:
    return row["sheet"], row["row"]


def _reasons_for_quarantine(
    in_file: list[Trial],
    new: list[Trial],
    related: pl.DataFrame,
    on_record: RecordedTrials,
    source_sha256: str,
    source: str,
) -> Iterator[tuple[Place, str]]:
    """`related` are the trials on record that share a group with one in the file. A row's last reason stands."""
    file_ids = {trial["id"] for trial in in_file}
    groups = defaultdict(list)
    for old in related.iter_rows(named=True):
        groups[old["group"]].append(old)
    stored = on_record.trials.with_columns(
        in_file=pl.col("group").is_in(list(groups)), in_delivery=pl.col("batch") == on_record.batch
    )
    unrelated = [trial for trial in new if not groups[trial["group"]]]
    for lookalike in find_lookalikes(unrelated, stored, source, on_record.checkpoints):
        yield (lookalike["sheet"], lookalike["row"]), _LOOKALIKE
    yield from ((_place(trial), _LOOKALIKE) for trial in _of_other_sessions(in_file, related, on_record.remarks))

    counted = stored.filter(is_attributed(on_record.checkpoints), source_sha256=source_sha256)
    read_before = set(counted.select("sheet", "row").iter_rows())
    is_altered: dict[tuple[object, ...], bool] = {}
    for trial in new:
        key = trial["group"], trial["version"], trial["split"], trial["origin"]
        if key not in is_altered:
            is_altered[key] = any(_contradicts(trial, old, file_ids) for old in groups[trial["group"]])
        if is_altered[key]:
            yield _place(trial), _ALTERED
        elif _place(trial) in read_before:
            yield _place(trial), _REREAD


def _of_other_sessions(in_file: list[Trial], related: pl.DataFrame, remarks: pl.DataFrame) -> list[Trial]:
    """Return the trials that differ from those on record in their session alone, which may have been renamed."""
    recorded = defaultdict(set)
    sessions = related.select("id", "group").join(remarks.drop_nulls("session"), on="id")
    for group, session in sessions.select("group", "session").iter_rows():
        recorded[group].add(session)
    repeated = {trial["group"] for trial in in_file if trial["session"] in recorded[trial["group"]]}
    return [
        trial for trial in in_file if trial["session"] and recorded[trial["group"]] and trial["group"] not in repeated
    ]


def _new_remarks(trials: list[Trial], on_record: pl.DataFrame) -> pl.DataFrame:
    said = REMARKS.of(trial for trial in trials if trial["session"] or trial["violation"] or trial["text"])
    return said.join(on_record, on=list(REMARKS.columns), how="anti", nulls_equal=True, maintain_order="left")


def _contradicts(trial: Trial, old: Trial, file_ids: set[str]) -> bool:
    if (trial["version"] or 0) == (old["version"] or 0):
        return old["id"] not in file_ids
    return (trial["split"], trial["origin"]) != (old["split"], old["origin"])  # No revision changes these.


def _expand(rows: pl.DataFrame) -> list[Trial]:
    """One for each trial, where a row may count many."""
    single = pl.col("successes").is_null()
    rows = rows.with_columns(
        successes=pl.when(single).then(pl.col("success") == "true").otherwise("successes").cast(pl.Int64),
        trials=pl.when(single)
        .then(1)
        .otherwise(pl.coalesce("trials", pl.col("successes") + pl.col("failures")))
        .cast(pl.Int64),
    )
    limits.check(int(rows["trials"].sum()), limits.RECORDS, "trials")
    seen: Counter[str] = Counter()
    trials = []
    for row in rows.iter_rows(named=True):
        group = hash_value([word_key(str(row[name])) if name != "time" else str(row[name]) for name in _IDENTITY])[:20]
        for index in range(row["trials"]):
            success = None if row["successes"] is None else index < row["successes"]
            alike = f"{group}/{row['version'] or 0:g}/{success}/{row['split']}/{row['origin']}"
            alike += f"/{row['scores']}/{row['start_id']}" if row["scores"] or row["start_id"] else ""
            alike += f"/{row['recording']}" if row["recording"] else ""
            seen[alike] += 1
            trials.append(
                row | {"id": f"tri-{hash_value([alike, seen[alike]])[:16]}", "group": group, "success": success}
            )
    return trials
