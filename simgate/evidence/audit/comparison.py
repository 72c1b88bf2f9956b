"""Compare episodes that were run again with those that a decision stored."""

from dataclasses import dataclass, field

import polars as pl

from simgate.gate.rates import Rate
from simgate.rollout.table import OUTCOMES
from simgate.system.text import count

# How closely an episode must repeat.
EXACT = "exact"
"""It must repeat bit for bit."""
ROUNDED = "rounded"
"""It must have the same success and violation. It repeats exactly, but another kind of processor may have stored it."""
STATISTICAL = "statistical"
"""Only the rates of its group must agree."""

_GROUP_COLUMNS = ("task", "scenario", "checkpoint_sha256", "use")
_BOUNDS_PER_GROUP = 8
"""Each group has two rates in each of two runs, and each interval has two ends."""


@dataclass
class EpisodeComparison:
    """How a rerun differs from the stored episodes, and how many episodes were compared in each way."""

    differences: list[str] = field(default_factory=list)
    exact: int = 0
    """The episodes that were compared bit for bit."""
    rounded: int = 0
    """The episodes that had the same success and the same violation, but differed in their numbers."""
    statistical: int = 0
    """The episodes that were compared by their rates."""


def compare_episodes(stored: pl.DataFrame, rerun: pl.DataFrame, confidence: float) -> EpisodeComparison:
    """Compare two tables of episodes, in groups of one task, scenario, checkpoint and use.

    Both need the column `violation`. `stored` also needs `repeats`, which is EXACT, ROUNDED or STATISTICAL. Only the
    episodes that finished in both runs are compared, and one that ended in an error only in the rerun is a difference.
    All the rates' intervals together share a risk of `1 - confidence` of a false alarm.
    """
    comparison = EpisodeComparison()
    episode_id = [*_GROUP_COLUMNS, "index"]
    finished_before = stored.drop_nulls("success")
    new_errors = rerun.drop_nulls("error").join(finished_before, on=episode_id, how="semi")
    if len(new_errors):
        first_error = new_errors["error"][0]
        comparison.differences.append(f"{count(len(new_errors), 'episode')} now ended in an error: {first_error}")

    old_episodes = finished_before.join(rerun.drop_nulls("success"), on=episode_id, how="semi").sort(episode_id)
    new_episodes = rerun.join(old_episodes, on=episode_id, how="semi").sort(episode_id)
    new_groups = new_episodes.partition_by(_GROUP_COLUMNS, as_dict=True)
    bound_confidence = 1 - (1 - confidence) / (_BOUNDS_PER_GROUP * max(len(new_groups), 1))
    for key, old in old_episodes.partition_by(_GROUP_COLUMNS, as_dict=True).items():
        new = new_groups[key]
        where = f"In {old['scenario'][0]} ({old['use'][0]}), {old['checkpoint'][0]}"
        repeats = old["repeats"][0]
        if repeats == STATISTICAL:
            comparison.statistical += len(old)
            for difference in _rate_differences(old, new, bound_confidence):
                comparison.differences.append(f"{where} {difference}")
        elif _is_identical(old, new):
            comparison.exact += len(old)
        elif repeats == ROUNDED and old.select("success", "violation").equals(new.select("success", "violation")):
            comparison.rounded += len(old)
        else:
            comparison.exact += len(old)
            successes = f"{new['success'].sum()} successes in {len(new)}, against {old['success'].sum()}"
            comparison.differences.append(f"{where} did not repeat exactly: {successes}.")
    return comparison


def _is_identical(old: pl.DataFrame, new: pl.DataFrame) -> bool:
    outcome_columns = [name for name in OUTCOMES.columns if name not in ("key", "seen_modes")]  # Older ones lack that.
    columns = ["seed", *outcome_columns]
    return old.select(columns).equals(new.select(columns))


def _rate_differences(old: pl.DataFrame, new: pl.DataFrame, confidence: float) -> list[str]:
    differences = []
    for measure in ("success", "violation"):
        before = Rate.of(int(old[measure].sum()), len(old), confidence)
        after = Rate.of(int(new[measure].sum()), len(new), confidence)
        if before.upper < after.lower or after.upper < before.lower:
            differences.append(f"had a {measure} in {after}, against {before}: the intervals do not meet.")
    return differences
