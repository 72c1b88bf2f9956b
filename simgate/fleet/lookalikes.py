"""Find the new trials that may be stored trials, exported again with other labels.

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
    """A trial's labels, each in one spelling. A label that its file did not give is None."""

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
        """The time to the minute, or None if no more than the day is known."""
        if not self.time or self.time.time() == time.min:
            return None
        return self.time.replace(second=0, microsecond=0)

    @property
    def lacks_id_and_time(self) -> bool:
        return self.ref is None and self.time is None


def find_lookalikes(
    new: Sequence[Mapping[str, Any]], stored: pl.DataFrame, source: str, checkpoints: Sequence[Checkpoint]
) -> list[Mapping[str, Any]]:
    """Return the `new` trials, from the file `source`, that look like some of the `stored` ones.

    `stored` has two extra columns: `in_file` says whether the file has that trial too, and `in_delivery` whether it
    came in the same ingest.
    """
    if not new or stored.is_empty():
        return []

    @functools.cache
    def checkpoint_key(name: str) -> str:
        checkpoint = match_checkpoint(name, checkpoints)
        return checkpoint.sha256 if checkpoint else word_key(name)

    def to_trial(row: Mapping[str, Any]) -> _Trial:
        return _Trial(
            row=row,
            checkpoint=checkpoint_key(row["checkpoint"] or row["checkpoint_sha256"]),
            ref=row["ref"] and word_key(row["ref"]),
            robot=row["robot"] and word_key(row["robot"]),
            time=row["time"],
            stratum=row["stratum"],
            success=row["success"],
        )

    new_trials = [to_trial(row) for row in new]
    old_trials = [to_trial(row) for row in _comparable_trials(stored, new, checkpoints).iter_rows(named=True)]
    old_by_checkpoint = _group_by(old_trials, lambda old: old.checkpoint)

    lookalikes: set[_Trial] = set()
    for checkpoint, trials in _group_by(new_trials, lambda trial: trial.checkpoint).items():
        recorded = [old for old in old_by_checkpoint[checkpoint] if not _is_distinct_or_corrected(old, trials[0])]
        not_in_file = [old for old in recorded if not old.row["in_file"]]
        lookalikes.update(_with_same_id(trials, not_in_file))
        lookalikes.update(_at_same_instant(trials, recorded))
        lookalikes.update(_without_id(trials, not_in_file))
        lookalikes.update(_exported_again(trials, not_in_file, source))
    return [trial.row for trial in lookalikes]


def _comparable_trials(
    stored: pl.DataFrame, new: Sequence[Mapping[str, Any]], checkpoints: Sequence[Checkpoint]
) -> pl.DataFrame:
    """Leave out the files that cannot contain a match, which keeps an inbox of thousands of sheets quick."""
    columns = ("ref", "time", "start_id")
    new_labels = [{name: row[name] for name in columns} for row in new]
    new_table = pl.DataFrame(new_labels, stored.select(columns).schema)

    minute = pl.when(pl.col("time").dt.time() != time.min).then(pl.col("time").dt.truncate("1m"))
    plain_id = pl.col("ref").str.to_lowercase().str.strip_chars_start("0")
    new_minutes = new_table.select(minute).to_series()
    new_ids = new_table.select(plain_id).to_series()
    lacks_id = pl.col("ref").is_null() | pl.lit(new_table["ref"].has_nulls())
    lacks_clock = minute.is_null() | pl.lit(new_minutes.has_nulls())
    may_match = pl.any_horizontal(
        plain_id.is_in(new_ids.implode()),
        minute.is_in(new_minutes.implode()),
        lacks_id & lacks_clock,
    )
    files = stored.filter(may_match)["source_sha256"]
    comparable = stored.filter(pl.col("source_sha256").is_in(files.implode()))
    return comparable.with_columns(attributed=is_attributed(checkpoints))


def _is_distinct_or_corrected(old: _Trial, new: _Trial) -> bool:
    """Return whether the new trial is of another task or content, or corrects why the old one counts for nothing."""
    if new.row["task"] and old.row["task"] and new.row["task"] != old.row["task"]:
        return True
    if new.row["checkpoint_sha256"] and old.row["checkpoint_sha256"]:
        return bool(new.row["checkpoint_sha256"] != old.row["checkpoint_sha256"])
    is_relabelled = any(new.row[name] != old.row[name] for name in ("checkpoint_sha256", "task"))
    return bool(is_relabelled and not old.row["attributed"] and not old.row["in_delivery"])


def _with_same_id(trials: list[_Trial], recorded: list[_Trial]) -> Iterator[_Trial]:
    """Yield the trials that have an old trial's id or planned start, and no label that tells the two apart."""
    by_id = _group_by(recorded, _id_in_stratum)
    by_start = _group_by(recorded, lambda old: old.row["start_id"])
    for trial in trials:
        same_id = by_id[_id_in_stratum(trial)] if trial.ref else []
        same_start = by_start[trial.row["start_id"]] if trial.row["start_id"] else []
        repeats_id = any(_may_be_same(trial.robot, old.robot) and _times_agree(trial, old) for old in same_id)
        if repeats_id or any(_may_be_same(trial.ref, old.ref) for old in same_start):
            yield trial


def _at_same_instant(trials: list[_Trial], recorded: list[_Trial]) -> Iterator[_Trial]:
    """Yield the trials that a robot would have run at the very time of an old trial.

    A time that several old trials share is that of a session or an export, and identifies none of them.
    """
    by_instant = _group_by([old for old in recorded if old.minute], lambda old: old.time)
    for trial in trials:
        simultaneous = [old for old in by_instant[trial.time] if _may_be_same(trial.robot, old.robot)]
        if len(simultaneous) != 1 or not trial.time:
            continue
        old = simultaneous[0]
        shares_stratum_or_id = old.stratum == trial.stratum or (trial.ref is not None and old.ref == trial.ref)
        if shares_stratum_or_id and (trial.time.second or not old.row["in_file"]):
            yield trial


def _without_id(trials: list[_Trial], recorded: list[_Trial]) -> list[_Trial]:
    """Return the trials that agree with an old trial in day, robot and outcome, where one of the two has no id."""

    def agree(trial: _Trial, old: _Trial) -> bool:
        return _may_be_same(trial.robot, old.robot) and _lacks_id_and_times_agree(trial, old)

    dated = [old for old in recorded if old.time]
    if all(trial.ref is not None for trial in trials + dated):
        return []
    return [trial for trial, _ in _pair_off(trials, dated, _day_and_outcome, agree)]


def _exported_again(trials: list[_Trial], recorded: list[_Trial], source: str) -> Iterator[_Trial]:
    """Yield the trials that repeat an earlier file as a whole, though single rows differ too much to tell."""
    for of_robot in _group_by(recorded, lambda old: (old.row["source_sha256"], old.robot)).values():
        has_same_name = of_robot[0].row["source"] == source
        same_ids = _with_same_ids_and_outcomes(trials, of_robot, has_same_name)
        yield from same_ids or _with_robot_renamed(trials, of_robot)
    for of_file in _group_by(recorded, lambda old: old.row["source_sha256"]).values():
        yield from _with_labels_dropped(trials, of_file)


def _with_same_ids_and_outcomes(trials: list[_Trial], recorded: list[_Trial], has_same_name: bool) -> list[_Trial]:
    """Return the trials that repeat one robot's `recorded` trials of one file, with the robot or the times edited.

    In a file of the same name the times may differ in any way, if every id comes again.
    """
    with_ids = [old for old in recorded if old.ref]
    pairs = _pair_off(trials, with_ids, _id_in_stratum, _times_agree_in_some_zone)
    if has_same_name and not pairs:
        pairs = _pair_off(trials, with_ids, _id_in_stratum, lambda new, old: True)
        if len(pairs) != len(with_ids):
            return []
    if any(trial.success != old.success for trial, old in pairs):
        return []
    return [trial for trial, _ in pairs]


def _with_robot_renamed(trials: list[_Trial], recorded: list[_Trial]) -> list[_Trial]:
    """Return the trials of each robot that repeats all the times and outcomes of one robot's `recorded` trials."""
    if len({old.time for old in recorded if old.time}) < 2:
        return []  # Two robots may well have the same results on one day.

    def agree(trial: _Trial, old: _Trial) -> bool:
        if trial.ref and old.ref and old.minute:
            return trial.time == old.time
        return _lacks_id_and_times_agree(trial, old)

    repeats = []
    for of_robot in _group_by(trials, lambda trial: trial.robot).values():
        pairs = _pair_off(of_robot, recorded, _day_and_outcome, agree)
        if len(pairs) == len(recorded):
            repeats += [trial for trial, _ in pairs]
    return repeats


def _with_labels_dropped(trials: list[_Trial], recorded: list[_Trial]) -> list[_Trial]:
    """Return the trials that repeat all the `recorded` trials of one file, with no id and no time to compare.

    Only the count and the outcomes are left to go by.
    """
    if all(old.lacks_id_and_time for old in recorded) and len(trials) != len(recorded):
        return []
    both = trials + recorded
    if all(trial.ref is not None for trial in both) or all(trial.time is not None for trial in both):
        return []
    if all(trial.lacks_id_and_time for trial in both):
        return []

    def agree(trial: _Trial, old: _Trial) -> bool:
        if (trial.ref and old.ref) or (trial.time and old.time):
            return False  # The other searches compare these.
        if trial.lacks_id_and_time and old.lacks_id_and_time:
            return False
        return _may_be_same(trial.robot, old.robot)

    pairs = _pair_off(trials, recorded, lambda trial: (trial.stratum, trial.success), agree)
    return [trial for trial, _ in pairs] if len(pairs) == len(recorded) else []


def _pair_off(
    trials: list[_Trial],
    recorded: list[_Trial],
    key: Callable[[_Trial], Hashable],
    agree: Callable[[_Trial, _Trial], bool],
) -> list[tuple[_Trial, _Trial]]:
    """Pair new trials with old ones that have the same key and agree, each at most once."""
    # Rows mostly keep their order, so in a reversed list the partner is at the end, where removal is cheap.
    unpaired = _group_by(recorded[::-1], key)
    pairs = []
    for trial in trials:
        partners = unpaired[key(trial)]
        for index in reversed(range(len(partners))):
            if agree(trial, partners[index]):
                pairs.append((trial, partners.pop(index)))
                break
    return pairs


def _id_in_stratum(trial: _Trial) -> Hashable:
    return trial.ref, trial.stratum


def _day_and_outcome(trial: _Trial) -> Hashable:
    return trial.day, trial.stratum, trial.success


def _may_be_same(label: str | None, other: str | None) -> bool:
    return label is None or other is None or label == other


def _lacks_id_and_times_agree(trial: _Trial, old: _Trial) -> bool:
    return not (trial.ref and old.ref) and _times_agree(trial, old)


def _times_agree(trial: _Trial, old: _Trial) -> bool:
    """Return whether the two times are the same, to the precision of the coarser one."""
    if trial.time is None or old.time is None:
        return True
    if trial.minute is None or old.minute is None:
        return trial.day == old.day
    if trial.time == trial.minute or old.time == old.minute:
        return trial.minute == old.minute
    return trial.time.replace(microsecond=0) == old.time.replace(microsecond=0)


def _times_agree_in_some_zone(trial: _Trial, old: _Trial) -> bool:
    """Return whether the two times agree, or may be one instant written in two time zones."""
    if _times_agree(trial, old):
        return True
    if not (trial.time and old.time and trial.minute and old.minute):
        return False
    gap = abs(trial.time - old.time)
    return gap <= _WIDEST_ZONE_GAP and not gap % _ZONE_STEP


def _group_by(trials: Sequence[_Trial], key: Callable[[_Trial], Hashable]) -> defaultdict[Hashable, list[_Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return groups
