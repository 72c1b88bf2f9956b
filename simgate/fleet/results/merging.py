"""Compare a file's episodes with those on record.

A file may repeat or extend a run, and may give the outcome of an episode that had ended in an error. If it contradicts
the run, it is another run or a mistake, and is refused.
"""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from simgate.errors import InputError
from simgate.fleet.results.episodes import RUN_COLUMNS, Episode
from simgate.rollout.imported import RESULTS
from simgate.system.text import count

_NAME_THE_RUN = "If these are other episodes, name their run with --set run=NAME, or in a column `run`."
_TELL_ROWS_APART = "If a column tells them apart, name it as `task`, `stratum` or `run` under `columns` in a mapping."


@dataclass(frozen=True)
class MergedEpisodes:
    """What a file adds to the record."""

    to_store: pl.DataFrame
    new: int
    """How many of those are new or changed. One that only gains the name of its shard is neither."""
    notes: list[str]
    """A sentence for each kind of episode that does not simply count as the file gives it."""


def merge_episodes(episodes: pl.DataFrame, stored: pl.DataFrame, from_this_file: Collection[str]) -> MergedEpisodes:
    """Return the new or changed episodes. `from_this_file` has the keys that were stored from these very bytes.

    Only such an episode can turn from a failure into an error, when the file is read again with its reasons.
    """
    distinct = _without_repeats(episodes)
    stored_by_key = {episode["key"]: episode for episode in stored.iter_rows(named=True)}
    to_store = {}
    for key, episode in distinct.items():
        earlier = stored_by_key.get(key)
        if not earlier or (episode["ref"] and _supersedes(episode, earlier, key in from_this_file)):
            to_store[key] = episode

    file_runs = RESULTS.of(distinct.values()).partition_by(RUN_COLUMNS, as_dict=True)
    for run, stored_run in stored.group_by(RUN_COLUMNS):
        file_run = file_runs.get(run)
        if file_run is None or not (stored_run["ref"].has_nulls() or file_run["ref"].has_nulls()):
            continue
        if _changes_counts(file_run, stored_run, from_this_file):
            # Which episodes carry a count's violations and errors shifts as the count grows, so all are stored anew.
            to_store |= {episode["key"]: episode for episode in file_run.iter_rows(named=True)}

    notes = _notes_on_errors(distinct, stored_by_key, to_store)
    repeats = len(episodes) - len(distinct)
    if repeats:
        notes.append(f"Counted once: {count(repeats, 'row')} with the id of an earlier row. {_TELL_ROWS_APART}")
    new = sum(1 for key, episode in to_store.items() if not _only_gains_shard(episode, stored_by_key.get(key)))
    return MergedEpisodes(RESULTS.of(to_store.values()), new, notes)


def _only_gains_shard(episode: Episode, earlier: Episode | None) -> bool:
    if not earlier or earlier["shard"] or not episode["shard"]:
        return False
    return all(episode[name] == earlier[name] for name in ("success", "violation"))


def _without_repeats(episodes: pl.DataFrame) -> dict[str, Episode]:
    distinct: dict[str, Episode] = {}
    for episode in episodes.iter_rows(named=True):
        earlier = distinct.get(episode["key"])
        if not earlier or _supersedes(episode, earlier, is_reread=False, advice=_TELL_ROWS_APART):
            distinct[episode["key"]] = episode
    return distinct


def _supersedes(episode: Episode, earlier: Episode, is_reread: bool, advice: str = _NAME_THE_RUN) -> bool:
    """Return whether an episode replaces an earlier one with its id. Refuse it if the two contradict each other."""
    if episode["error"]:
        return is_reread and not earlier["error"] and not earlier["violation"]
    if earlier["error"]:
        return True
    both_measured = earlier["violation"] is not None and episode["violation"] is not None
    violation_differs = both_measured and earlier["violation"] != episode["violation"]
    if earlier["success"] != episode["success"] or violation_differs:
        raise InputError(f"row {episode['row']}: the episode {episode['ref']} is known with another outcome. {advice}")
    adds_violation = earlier["violation"] is None and episode["violation"] is not None
    return adds_violation or _only_gains_shard(episode, earlier)


def _changes_counts(file_run: pl.DataFrame, stored_run: pl.DataFrame, from_this_file: Collection[str]) -> bool:
    """Return whether a run with no ids has grown or changed. Refuse it if it lacks anything that is on record."""
    if not file_run["shard"].has_nulls():
        stored_run = stored_run.filter(pl.col("shard").is_null() | pl.col("shard").is_in(file_run["shard"].implode()))
    in_file = _tally(file_run)
    on_record = _tally(stored_run)
    is_reread = all(key in from_this_file for key in stored_run["key"])
    has_fewer_failures = in_file["failures"] < on_record["failures"] and not is_reread
    adds_nothing = len(file_run) == len(stored_run) and in_file["violations"] == on_record["violations"]
    lacks_episodes = not set(stored_run["key"]) <= set(file_run["key"])
    if lacks_episodes or in_file["violations"] < on_record["violations"] or (has_fewer_failures and not adds_nothing):
        task, condition = file_run.select("task", "condition").row(0)
        raise InputError(f"{task} has results in the condition {condition} that this does not repeat. {_NAME_THE_RUN}")
    if has_fewer_failures:
        return False  # The failures on record stay failures.
    return any(in_file[name] > on_record[name] for name in in_file)


def _tally(episodes: pl.DataFrame) -> dict[str, int]:
    return episodes.select(
        episodes=pl.len(),
        failures=pl.col("success").not_().sum(),
        errors=pl.col("error").count(),
        violations=pl.col("violation").sum(),
        measured=pl.col("violation").count(),
        in_shards=pl.col("shard").count(),
    ).row(0, named=True)


def _notes_on_errors(
    in_file: dict[str, Episode], stored: dict[str, Episode], to_store: dict[str, Episode]
) -> list[str]:
    """Say how many known episodes became errors, stopped being errors, or kept an outcome in spite of an error."""
    known = [key for key in in_file if key in stored]
    errors_before = sum(1 for key in known if stored[key]["error"])
    errors_now = sum(1 for key in known if to_store.get(key, stored[key])["error"])
    errors_in_file = sum(1 for key in known if in_file[key]["error"])
    notes = []
    if errors_now > errors_before:
        notes.append(f"Now counted as errors: {count(errors_now - errors_before, 'episode')} imported with an outcome.")
    if errors_now < errors_before:
        notes.append(
            f"Now counted by their outcome: {count(errors_before - errors_now, 'episode')} imported as errors."
        )
    if errors_in_file > errors_now:
        kept = count(errors_in_file - errors_now, "episode")
        notes.append(f"The outcome from another file still counts for {kept} that this one has as errors.")
    return notes
