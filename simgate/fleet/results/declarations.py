"""Collect what a file says that its runs consist of: their shards, and their numbers of episodes."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import polars as pl

from simgate.fleet.results.counts import ResultRow
from simgate.fleet.results.episodes import shard_label
from simgate.fleet.results.targets import ImportTargets
from simgate.fleet.results.vla_eval import HarnessResults
from simgate.rollout.completeness import DeclaredCount, DeclaredShard, ImportedScenario
from simgate.rollout.imported import ImportStore


def declared_shards(
    rows: Sequence[ResultRow], targets: ImportTargets, harness: HarnessResults | None
) -> list[DeclaredShard]:
    """Return the shards that the rows come from."""
    scenarios_by_shard = defaultdict(list)
    for row in rows:
        run = (targets.checkpoint_of(row).sha256, row["run"] or "")
        scenario = _scenario_of(row, targets)
        if harness:
            finished: list[str | None] = [str(number) for number in harness.finished_shards]
            for name in finished or [None]:
                scenarios_by_shard[run, name, harness.shards].append(scenario)
        elif row["shard"]:
            scenarios_by_shard[run, row["shard"], row["shards"]].append(scenario)
    return [
        DeclaredShard(checkpoint_sha256=sha256, run=run, scenarios=_distinct(scenarios), shard=name, shards=total)
        for ((sha256, run), name, total), scenarios in scenarios_by_shard.items()
    ]


def with_repetitions(
    shards: Sequence[DeclaredShard], episodes: pl.DataFrame, store: ImportStore
) -> list[DeclaredShard]:
    """Mark each shard that has come before and now brings only new episodes. It begins a repetition of its run."""
    is_stored = pl.col("key").is_in(store.results["key"].implode())
    known = set(episodes.filter(is_stored).select("checkpoint_sha256", "run", "shard").iter_rows())
    in_file = set(episodes.select("checkpoint_sha256", "run", "shard").iter_rows())
    new = in_file - known
    marked = []
    for shard in shards:
        repetition = 0
        if (shard.checkpoint_sha256, shard.run, shard_label(shard.shard, shard.shards)) in new and shard.shard:
            repetition = sum(_is_same_shard(shard, earlier) for earlier in store.declared_shards)
        marked.append(shard.model_copy(update={"repetition": repetition}))
    return marked


def _is_same_shard(shard: DeclaredShard, other: DeclaredShard) -> bool:
    labels = {"checkpoint_sha256", "run", "shard", "shards"}
    share_a_scenario = not set(shard.scenarios).isdisjoint(other.scenarios)
    return share_a_scenario and shard.model_dump(include=labels) == other.model_dump(include=labels)


def declared_counts(rows: Sequence[ResultRow], targets: ImportTargets) -> list[DeclaredCount]:
    """Return the numbers of episodes that the rows say were planned.

    `episodes_per_task` is for each task and condition. `total_episodes` is for all of them together, unless the file
    has more than that, which shows that it too is for each.
    """
    episodes_by_count: dict[tuple[str, str, str, int], Counter[ImportedScenario]] = defaultdict(Counter)
    for row in rows:
        for name in ("episodes_per_task", "total_episodes"):
            only_counts_its_own_row = not row["single"] and row[name] == row["trials"]
            if row[name] and not only_counts_its_own_row:
                count = (targets.checkpoint_of(row).sha256, row["run"] or "", name, int(row[name]))
                episodes_by_count[count][_scenario_of(row, targets)] += row["trials"]

    counts = []
    for (sha256, run, name, planned), episodes in episodes_by_count.items():
        scenarios = _distinct(list(episodes))
        is_for_all = name == "total_episodes" and episodes.total() <= planned
        for group in [scenarios] if is_for_all else [(scenario,) for scenario in scenarios]:
            counts.append(DeclaredCount(checkpoint_sha256=sha256, run=run, scenarios=group, episodes=planned))
    return counts


def _scenario_of(row: ResultRow, targets: ImportTargets) -> ImportedScenario:
    return ImportedScenario(task=row["task"], simulator=targets.simulators[row["task"]], condition=row["stratum"])


def _distinct(scenarios: list[ImportedScenario]) -> tuple[ImportedScenario, ...]:
    return tuple(sorted(set(scenarios), key=lambda scenario: (scenario.task, scenario.condition)))
