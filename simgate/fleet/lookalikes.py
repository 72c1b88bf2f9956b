"""Find the new trials that may be trials on record, exported again with other labels.

A lookalike is quarantined and never dropped, since only a person can tell. Two sheets that have neither ids nor times
are never compared.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

import polars as pl

from simgate.fleet.attribution import is_attributed, match_checkpoint
from simgate.fleet.tables.cells import word_key
from simgate.policies.checkpoints import Checkpoint

_ZONE_STEP = timedelta(minutes=15)
_WIDEST_ZONE_GAP = timedelta(hours=14)


@dataclass(frozen=True, eq=False)
class _Trial:
    """A trial's labels, each in one spelling. One that its file did not give is None."""

    row: Mapping[str, Any]
    checkpoint: str
    ref: str | None
    robot: str | None
    time: datetime | None
    stratum: str
    success: bool | None

    @property
    def day(self) -> date | None:
        return self.time.date() if self.time else None

    @property
    def minute(self) -> datetime | None:
        """None where only the day is known."""
        return self.time.replace(second=0, microsecond=0) if self.time and self.time.time() != time.min else None

    @property
    def is_bare(self) -> bool:
        return self.ref is None and self.time is None


def find_lookalikes(
    new: Sequence[Mapping[str, Any]], stored: pl.DataFrame, source: str, checkpoints: Sequence[Checkpoint]
) -> list[Mapping[str, Any]]:
    """Return those of `new` that look like some of `stored`, whose column `in_file` says which the file also has."""
    if not new or stored.is_empty():
        return []

    @functools.cache
    def owner(name: str) -> str:
        checkpoint = match_checkpoint(name, checkpoints)
        return checkpoint.sha256 if checkpoint else word_key(name)

    def labelled(row: Mapping[str, Any]) -> _Trial:
        return _Trial(
            row=row,
            checkpoint=owner(row["checkpoint"] or row["checkpoint_sha256"]),
            ref=row["ref"] and word_key(row["ref"]),
            robot=row["robot"] and word_key(row["robot"]),
            time=row["time"],
            stratum=row["stratum"],
            success=row["success"],
        )

    arrivals = _grouped(list(map(labelled, new)), lambda trial: trial.checkpoint)
    on_record = _grouped(
        [labelled(row) for row in _comparable(stored, new, checkpoints).iter_rows(named=True)],
        lambda trial: trial.checkpoint,
    )
    lookalikes: set[_Trial] = set()
    for checkpoint, trials in arrivals.items():
        olds = [old for old in on_record[checkpoint] if not _is_corrected_by(old, trials[0])]
        absent = [old for old in olds if not old.row["in_file"]]
        lookalikes.update(_with_same_id(trials, absent))
        lookalikes.update(_at_same_instant(trials, olds))
        lookalikes.update(_without_id(trials, absent))
        lookalikes.update(_exported_again(trials, absent, source))
    return [trial.row for trial in lookalikes]


def _comparable(
    stored: pl.DataFrame, new: Sequence[Mapping[str, Any]], checkpoints: Sequence[Checkpoint]
) -> pl.DataFrame:
    """Leave out the files that cannot hold a match, which keeps an inbox of thousands of sheets quick."""
    minute = pl.when(pl.col("time").dt.time() != time.min).then(pl.col("time").dt.truncate("1m"))
    columns = ("ref", "time", "start_id")
    arrivals = pl.DataFrame([{name: row[name] for name in columns} for row in new], stored.select(columns).schema)
    minutes = arrivals.select(minute).to_series()
    lacks_id = pl.col("ref").is_null() | pl.lit(arrivals["ref"].has_nulls())
    lacks_clock = minute.is_null() | pl.lit(minutes.has_nulls())
    number = pl.col("ref").str.to_lowercase().str.strip_chars_start("0")
    may_match = pl.any_horizontal(
        number.is_in(arrivals.select(number).to_series().implode()),
        minute.is_in(minutes.implode()),
        lacks_id & lacks_clock,
    )
    files = stored.filter(may_match)["source_sha256"]
    comparable = stored.filter(pl.col("source_sha256").is_in(files.implode()))
    return comparable.with_columns(attributed=is_attributed(checkpoints))


def _is_corrected_by(old: _Trial, new: _Trial) -> bool:
    """Say whether the new trial is of another task or content, or puts right why the old one counts for nothing."""
    if new.row["task"] and old.row["task"] and new.row["task"] != old.row["task"]:
        return True
    if new.row["checkpoint_sha256"] and old.row["checkpoint_sha256"]:
        return bool(new.row["checkpoint_sha256"] != old.row["checkpoint_sha256"])
    is_relabelled = any(new.row[name] != old.row[name] for name in ("checkpoint_sha256", "task"))
    return bool(is_relabelled and not old.row["attributed"] and not old.row["in_delivery"])


def _with_same_id(trials: list[_Trial], absent: list[_Trial]) -> Iterator[_Trial]:
    """Yield those that have an old trial's id or planned start, and no label that tells the two apart."""
    by_ref = _grouped(absent, lambda old: (old.ref, old.stratum))
    by_start = _grouped(absent, lambda old: old.row["start_id"])
    for trial in trials:
        same_id = by_ref[trial.ref, trial.stratum] if trial.ref else []
        same_start = by_start[trial.row["start_id"]] if trial.row["start_id"] else []
        if any(_may_be_same(trial.robot, old.robot) and _times_agree(trial, old) for old in same_id) or any(
            _may_be_same(trial.ref, old.ref) for old in same_start
        ):
            yield trial


def _at_same_instant(trials: list[_Trial], olds: list[_Trial]) -> Iterator[_Trial]:
    """Yield those that a robot would have run at the very time of an old trial.

    A time that several old trials share is that of a session or an export, and identifies none.
    """
    by_instant = _grouped([old for old in olds if old.minute], lambda old: old.time)
    for trial in trials:
        same = [old for old in by_instant[trial.time] if _may_be_same(trial.robot, old.robot)]
        if len(same) != 1 or not trial.time:
            continue
        [old] = same
        is_same_kind = old.stratum == trial.stratum or (trial.ref is not None and old.ref == trial.ref)
        if is_same_kind and (trial.time.second or not old.row["in_file"]):
            yield trial


def _without_id(trials: list[_Trial], absent: list[_Trial]) -> Iterator[_Trial]:
    """Yield those that agree with an old trial in day, robot and outcome, where one of the two has no id."""

    def agree(trial: _Trial, old: _Trial) -> bool:
        return not (trial.ref and old.ref) and _may_be_same(trial.robot, old.robot) and _times_agree(trial, old)

    dated = [old for old in absent if old.time]
    if any(trial.ref is None for trial in (*trials, *dated)):
        yield from (trial for trial, _ in _pairs(trials, dated, _day_and_outcome, agree))


def _exported_again(trials: list[_Trial], absent: list[_Trial], source: str) -> Iterator[_Trial]:
    """Yield those that repeat an earlier file as a whole, though single rows differ too much to tell."""
    for olds in _grouped(absent, lambda old: (old.row["source_sha256"], old.robot)).values():
        yield from _with_robot_or_times_edited(trials, olds, is_same_name=olds[0].row["source"] == source)
    for olds in _grouped(absent, lambda old: old.row["source_sha256"]).values():
        yield from _with_labels_dropped(trials, olds)


def _with_robot_or_times_edited(trials: list[_Trial], olds: list[_Trial], is_same_name: bool) -> list[_Trial]:
    """`olds` are one robot's trials from one file."""
    numbered = [old for old in olds if old.ref]
    by_id = _pairs(trials, numbered, _id_in_stratum, lambda new, old: _times_agree(new, old) or _zones_differ(new, old))
    if is_same_name and not by_id:
        by_id = _pairs(trials, numbered, _id_in_stratum, lambda new, old: True)
        by_id = by_id if len(by_id) == len(numbered) else []
    if by_id and all(trial.success == old.success for trial, old in by_id):
        return [trial for trial, _ in by_id]
    if len({old.time for old in olds} - {None}) < 2:
        return []  # Two robots may well have the same results on one day.

    def agree(trial: _Trial, old: _Trial) -> bool:
        return trial.time == old.time if trial.ref and old.ref and old.minute else _lacks_id_and_agrees(trial, old)

    of_each_robot = _grouped(trials, lambda trial: trial.robot).values()
    pairings = (_pairs(of_robot, olds, _day_and_outcome, agree) for of_robot in of_each_robot)
    return [trial for pairs in pairings if len(pairs) == len(olds) for trial, _ in pairs]


def _lacks_id_and_agrees(trial: _Trial, old: _Trial) -> bool:
    return not (trial.ref and old.ref) and _times_agree(trial, old)


def _with_labels_dropped(trials: list[_Trial], olds: list[_Trial]) -> list[_Trial]:
    """`olds` are all of one file. With no id and no time to compare, only the count and the outcomes are left."""
    if all(old.is_bare for old in olds) and len(trials) != len(olds):
        return []

    def agree(trial: _Trial, old: _Trial) -> bool:
        has_nothing_to_compare = not (trial.ref and old.ref) and not (trial.time and old.time)
        return has_nothing_to_compare and not (trial.is_bare and old.is_bare) and _may_be_same(trial.robot, old.robot)

    labels = {(trial.ref is None, trial.time is None) for trial in (*trials, *olds)}
    if not any(no_id for no_id, _ in labels) or not any(no_time for _, no_time in labels) or labels == {(True, True)}:
        return []
    pairs = _pairs(trials, olds, lambda trial: (trial.stratum, trial.success), agree)
    return [trial for trial, _ in pairs] if len(pairs) == len(olds) else []


def _pairs(
    trials: list[_Trial],
    olds: list[_Trial],
    key: Callable[[_Trial], Hashable],
    agree: Callable[[_Trial, _Trial], bool],
) -> list[tuple[_Trial, _Trial]]:
    """Pair new trials with old ones that have the same key and agree, each at most once."""
    free = _grouped(olds[::-1], key)  # Rows mostly keep their order, so the partner is found at the end.
    pairs = []
    for trial in trials:
        partners = free[key(trial)]
        for place in reversed(range(len(partners))):
            if agree(trial, partners[place]):
                pairs.append((trial, partners.pop(place)))
                break
    return pairs


def _id_in_stratum(trial: _Trial) -> Hashable:
    return trial.ref, trial.stratum


def _day_and_outcome(trial: _Trial) -> Hashable:
    return trial.day, trial.stratum, trial.success


def _may_be_same(label: str | None, other: str | None) -> bool:
    return label is None or other is None or label == other


def _times_agree(trial: _Trial, old: _Trial) -> bool:
    """Say whether the two times are the same, as far as the coarser one goes."""
    if trial.time is None or old.time is None:
        return True
    if trial.minute is None or old.minute is None:
        return trial.day == old.day
    if trial.time == trial.minute or old.time == old.minute:
        return trial.minute == old.minute
    return trial.time.replace(microsecond=0) == old.time.replace(microsecond=0)


def _zones_differ(trial: _Trial, old: _Trial) -> bool:
    """Say whether the two times may be one, written in two time zones."""
    if not (trial.time and old.time and trial.minute and old.minute):
        return False
    gap = abs(trial.time - old.time)
    return gap <= _WIDEST_ZONE_GAP and not gap % _ZONE_STEP


def _grouped(trials: Sequence[_Trial], key: Callable[[_Trial], Hashable]) -> defaultdict[Hashable, list[_Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return groups
