"""Turn rows of results into episodes with lasting keys."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from simgate.fleet.results.counts import ResultRow
from simgate.fleet.results.targets import ImportTargets
from simgate.rollout.imported import RESULTS
from simgate.system.hashing import hash_value

Episode = dict[str, Any]
"""One row of the RESULTS table."""

RUN_COLUMNS = ("task", "simulator", "checkpoint_sha256", "condition", "run")
"""The columns that together say which run an episode belongs to."""


def expand_to_episodes(rows: Sequence[ResultRow], targets: ImportTargets, stored: pl.DataFrame) -> pl.DataFrame:
    """Return the rows' episodes as a RESULTS table. `stored` has the episodes of earlier imports."""
    runs = [_run_of(row, targets) for row in rows]
    episodes_in_file = Counter[tuple[str, ...]]()
    for run, row in zip(runs, rows, strict=True):
        episodes_in_file[tuple(run.values())] += row["trials"]
    stored_without_ids = Counter(stored.filter(pl.col("ref").is_null()).select(RUN_COLUMNS).iter_rows())

    keys = _EpisodeKeys(stored)
    episodes: list[Episode] = []
    for run, row in zip(runs, rows, strict=True):
        # The same episodes may have been imported as counts, or by a release that did not know the header of the ids.
        labels = tuple(run.values())
        is_known_without_ids = stored_without_ids[labels] == episodes_in_file[labels] and not keys.is_sharded(labels)
        ref = row["id"] if row["single"] and not is_known_without_ids else None
        episodes += _episodes_of_row(row, run, ref, keys)
    return RESULTS.of(episodes)


class _EpisodeKeys:
    """Gives out keys. A key comes from the episode's id, or else from its outcome and how many had that before.

    Each shard may number its episodes from 0, so a key that another shard has is passed over.
    """

    def __init__(self, stored: pl.DataFrame) -> None:
        sharded = stored.drop_nulls("shard")
        self._shard_by_key: dict[str, str] = dict(sharded.select("key", "shard").iter_rows())
        self._runs_with_sharded_counts = set(sharded.filter(pl.col("ref").is_null()).select(RUN_COLUMNS).iter_rows())
        self._occurrences = Counter[tuple[str, str | None]]()

    def is_sharded(self, run: tuple[str, ...]) -> bool:
        """Return whether a run has stored episodes that belong to a shard and have no id."""
        return run in self._runs_with_sharded_counts

    def next_key(self, run: dict[str, str], ref: str | None, outcome: bool | None, shard: str | None) -> str:
        identity = hash_value([run, ref or [outcome]])
        occurrence = 0 if ref else self._occurrences[identity, shard]
        while True:
            occurrence += 1
            key = hash_value([identity, occurrence])[:32]
            if not _are_sibling_shards(shard, self._shard_by_key.get(key)):
                break
        self._occurrences[identity, shard] = occurrence
        if shard:
            self._shard_by_key[key] = shard
        return key


def shard_label(shard: str | None, shards: int | None) -> str | None:
    """Return a shard as RESULTS stores it, such as 0/3."""
    return f"{shard}/{shards or ''}" if shard else None


def _are_sibling_shards(shard: str | None, other: str | None) -> bool:
    """Return whether two labels such as 0/3 and 1/3 are different shards of one split."""
    if shard is None or other is None or shard == other:
        return False
    return shard.rpartition("/")[2] == other.rpartition("/")[2]


def _run_of(row: ResultRow, targets: ImportTargets) -> dict[str, str]:
    return {
        "task": row["task"],
        "simulator": targets.simulators[row["task"]],
        "checkpoint_sha256": targets.checkpoint_of(row).sha256,
        "condition": row["stratum"],
        "run": row["run"] or "",
    }


def _episodes_of_row(row: ResultRow, run: dict[str, str], ref: str | None, keys: _EpisodeKeys) -> Iterator[Episode]:
    """Yield a row's successes, then its failures, then its errors.

    Counts do not say which episodes had the violations, and no check asks. They go to the last that finished.
    """
    shard = shard_label(row["shard"], row["shards"])
    is_same_in_any_shard = ref and row["id_is_seed"]
    finished = row["trials"] - row["errors"]
    for index in range(row["trials"]):
        is_error = index >= finished
        success = index < row["successes"]
        violation = None if row["violations"] is None else index >= finished - row["violations"]
        outcome = _outcome_in_key(row, success)
        yield run | {
            "key": keys.next_key(run, ref, outcome, None if is_same_in_any_shard else shard),
            "ref": ref,
            "shard": shard,
            "success": None if is_error else success,
            "violation": None if is_error else violation,
            "error": row["error"] if is_error else None,
            "row": row["row"],
            "scores": row["scores"] if row["single"] else None,
        }


def _outcome_in_key(row: ResultRow, success: bool) -> bool | None:
    """Return the outcome as the file writes it, so that a key does not depend on what a reason is taken to mean."""
    if not row["single"]:
        return success
    if row["flagged"]:
        return False if row["violations"] else None
    return bool(row["success"] == "true")
