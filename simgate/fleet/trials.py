"""From checked rows to trials, each counted once."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import polars as pl

from simgate.fleet import limits
from simgate.fleet.records import QUARANTINE, TRIALS
from simgate.fleet.tables.cells import word_key
from simgate.hashing import hash_value

_IDENTITY = ("task", "checkpoint", "checkpoint_sha256", "stratum", "robot", "time", "ref")
_ALTERED = (
    "a trial with the same id, time, checkpoint and stratum is on record with another outcome, split, origin or "
    "recording. If this is a new trial, give it its own id or time. To correct one, give it a higher `revision`"
)
_RELABELLED = (
    "it looks like a trial on record, with its time or robot edited or added, and a trial counts once. "
    "If this is a new trial, give it its own id. Otherwise take the file in with --dismiss"
)
_REREAD = "this row of this file is on record already, read another way, and a trial counts once"


@dataclass(frozen=True)
class Sorted:
    """What became of a file's good rows."""

    new: pl.DataFrame
    rows_taken: int
    quarantine: pl.DataFrame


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


def sort_trials(rows: pl.DataFrame, stored: pl.DataFrame, source_sha256: str, source: str) -> Sorted:
    """Tell new trials from those on record.

    A trial is known by its labels and its outcome. Where several share those, the file's n-th is the record's n-th, so
    a sheet that grows, or is sorted or saved another way, adds only its new rows.
    """
    rows = rows.rename({"id": "ref"}).filter(pl.col("ref").is_null() | pl.col("cells").is_first_distinct())
    found = _expand(rows)
    on_record: dict[str, list[dict[str, object]]] = defaultdict(list)
    for trial in stored.filter(pl.col("group").is_in({t["group"] for t in found})).iter_rows(named=True):
        on_record[trial["group"]].append(trial)
    stored_ids, file_ids = set(stored["id"]), {trial["id"] for trial in found}
    bound = stored.filter(pl.col("checkpoint_sha256").is_not_null(), source_sha256=source_sha256)
    read_before = set(bound.select("sheet", "row").iter_rows())
    reasons: dict[tuple[object, object], str] = {}
    verdicts: dict[tuple[object, ...], bool] = {}
    new = [trial for trial in found if trial["id"] not in stored_ids]
    for trial in new:
        key, place = (trial["group"], trial["version"], trial["split"], trial["origin"]), (trial["sheet"], trial["row"])
        if key not in verdicts:
            verdicts[key] = any(_contradicts(trial, old, file_ids) for old in on_record[str(trial["group"])])
        if verdicts[key] or place in read_before:
            reasons[place] = _ALTERED if verdicts[key] else _REREAD
    absent = stored.filter(~pl.col("id").is_in(file_ids), pl.col("checkpoint_sha256").is_not_null())
    for trial in _relabelled([trial for trial in new if not on_record[str(trial["group"])]], absent, source):
        reasons.setdefault((trial["sheet"], trial["row"]), _RELABELLED)
    kept = [trial for trial in new if (trial["sheet"], trial["row"]) not in reasons]
    current = latest(pl.concat([stored.filter(pl.col("group").is_in(list(on_record))), TRIALS.of(kept)]))
    fresh = current.filter(~pl.col("id").is_in(stored["id"].implode()))
    refused = [
        row | {"reason": reasons[row["sheet"], row["row"]], "may_be_trial": True, "checkpoint": row["checkpoint"]}
        for row in rows.iter_rows(named=True)
        if (row["sheet"], row["row"]) in reasons
    ]
    return Sorted(fresh, fresh.n_unique(["sheet", "row"]) if len(fresh) else 0, QUARANTINE.of(refused))


def _relabelled(new: list[dict[str, object]], absent: pl.DataFrame, source: str) -> list[dict[str, object]]:
    """New trials that look like some on record, `absent` from this file, with a time or a robot edited or added."""

    def key(trial: dict[str, object]) -> tuple[object, ...]:
        return tuple(word_key(str(trial[name])) for name in ("ref", "checkpoint", "stratum"))

    olds: dict[tuple[object, ...], list[dict[str, object]]] = defaultdict(list)
    for old in absent.filter(pl.col("ref").is_in({trial["ref"] for trial in new} - {None})).iter_rows(named=True):
        olds[key(old)].append(old)
    # A file of the same name is that file, edited, where each of its earlier trials comes back with its outcome.
    earlier = absent.filter(source=source).filter(pl.col("batch") == pl.col("batch").max())
    before = Counter((key(old), old["success"]) for old in earlier.iter_rows(named=True) if old["ref"])
    edited = before if before <= Counter((key(trial), trial["success"]) for trial in new) else Counter()

    def agrees(trial: dict[str, object], old: dict[str, object]) -> bool:
        planned = trial["start_id"] is not None and trial["start_id"] == old["start_id"]
        return planned or all(
            None in (trial[name], old[name]) or trial[name] == old[name] for name in ("time", "robot")
        )

    return [
        trial
        for trial in new
        if (key(trial), trial["success"]) in edited or any(agrees(trial, old) for old in olds.get(key(trial), []))
    ]


def _contradicts(trial: dict[str, object], old: dict[str, object], file_ids: set[object]) -> bool:
    if (trial["version"] or 0) == (old["version"] or 0):
        return old["id"] not in file_ids
    return (trial["split"], trial["origin"]) != (old["split"], old["origin"])  # No revision changes these.


def _expand(rows: pl.DataFrame) -> list[dict[str, object]]:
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
