"""Compare episodes that were run again with those that a decision stored."""

from dataclasses import dataclass, field

import polars as pl

from simgate.gate.rates import Rate
from simgate.rollout.table import OUTCOMES
from simgate.system.text import count

GROUP = ("task", "scenario", "checkpoint_sha256", "use")
EXACT = "exact"
ROUNDED = "rounded"
"""The episodes repeat exactly on one kind of processor, and may have been stored by another."""
STATISTICAL = "statistical"


@dataclass
class EpisodeComparison:
    differences: list[str] = field(default_factory=list)
    exact: int = 0
    """The episodes that were compared bit for bit."""
    rounded: int = 0
    """Those that had the same success and the same violation, and differed in their numbers."""
    statistical: int = 0
    """Those that were compared by their rates."""


def compare(stored: pl.DataFrame, again: pl.DataFrame, confidence: float) -> EpisodeComparison:
    """Both tables have their violations, and a column `repeats` that is EXACT, ROUNDED or STATISTICAL.

    Rates are taken over the episodes that both have finished, and their intervals share the risk of a false alarm.
    """
    comparison = EpisodeComparison()
    episode = [*GROUP, "index"]
    failed = again.drop_nulls("error").join(stored.drop_nulls("success"), on=episode, how="semi")
    if len(failed):
        comparison.differences.append(f"{count(len(failed), 'episode')} now ended in an error: {failed['error'][0]}")
    old = stored.drop_nulls("success").join(again.drop_nulls("success"), on=episode, how="semi").sort(episode)
    new_groups = again.join(old, on=episode, how="semi").sort(episode).partition_by(GROUP, as_dict=True)
    strict = 1 - (1 - confidence) / (8 * max(len(new_groups), 1))  # Two rates a group, two runs, and two ends.
    for key, was in old.partition_by(GROUP, as_dict=True).items():
        now = new_groups[key]
        where = f"In {was['scenario'][0]} ({was['use'][0]}), {was['checkpoint'][0]}"
        repeats = was["repeats"][0]
        if repeats == STATISTICAL:
            comparison.statistical += len(was)
            comparison.differences += (f"{where} {text}" for text in _rate_differences(was, now, strict))
        elif _is_identical(was, now):
            comparison.exact += len(was)
        elif repeats == ROUNDED and was.select("success", "violation").equals(now.select("success", "violation")):
            comparison.rounded += len(was)
        else:
            comparison.exact += len(was)
            successes = f"{now['success'].sum()} successes in {len(now)}, against {was['success'].sum()}"
            comparison.differences.append(f"{where} did not repeat exactly: {successes}.")
    return comparison


def _is_identical(was: pl.DataFrame, now: pl.DataFrame) -> bool:
    columns = ["seed", *(name for name in OUTCOMES.columns if name != "key")]
    return was.select(columns).equals(now.select(columns))


def _rate_differences(was: pl.DataFrame, now: pl.DataFrame, confidence: float) -> list[str]:
    differences = []
    for measure in ("success", "violation"):
        before = Rate.of(int(was[measure].sum()), len(was), confidence)
        after = Rate.of(int(now[measure].sum()), len(now), confidence)
        if before.upper < after.lower or after.upper < before.lower:
            differences.append(f"had a {measure} in {after}, against {before}: the intervals do not meet.")
    return differences
