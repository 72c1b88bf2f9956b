"""Compare what imported files say that a run consists of with what has arrived.

A missing shard may hold the failures, so the gate does not ship a checkpoint that has a gap.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from simgate.system.text import short_list
from simgate.workspace.storage import RecordPart


class ImportedScenario(RecordPart):
    """One condition of one task, in one simulator."""

    task: str
    simulator: str
    condition: str


class Declaration(RecordPart):
    """Something that a file says about one run of one checkpoint, on some scenarios."""

    checkpoint_sha256: str
    run: str
    scenarios: tuple[ImportedScenario, ...]


class DeclaredCount(Declaration):
    """How many episodes the scenarios should have between them."""

    episodes: int


class DeclaredShard(Declaration):
    """One shard of a run, and the scenarios that it has episodes of. A run that was not split is shard 0 of 1."""

    shard: str | None
    """None if the file says that it was cut short, so that the shard is still to come."""
    shards: int | None
    """How many shards the run has, if the file says."""
    repetition: int = 0
    """How often this shard has come before with other episodes. Each repetition of a run needs all its shards."""


class ImportGap(RecordPart):
    """A part of a run that has not been imported."""

    checkpoint_sha256: str
    scenario: ImportedScenario
    missing: str
    """What is missing, as a clause."""


def find_gaps(
    results: pl.DataFrame, counts: Sequence[DeclaredCount], shards: Sequence[DeclaredShard]
) -> list[ImportGap]:
    """Return what the declarations name and `results` lacks. `results` is a RESULTS table."""
    columns = ("checkpoint_sha256", "run", "task", "simulator", "condition")
    arrived = Counter(results.select(columns).iter_rows())
    count_gaps = []
    counts_met = []
    for count in counts:
        episodes = sum(
            arrived[count.checkpoint_sha256, count.run, scenario.task, scenario.simulator, scenario.condition]
            for scenario in count.scenarios
        )
        if episodes == count.episodes:
            counts_met.append(count)
        elif episodes < count.episodes:
            missing = f"only {episodes:,} of {count.episodes:,} episodes have arrived"
            count_gaps += [_gap(count, scenario, missing) for scenario in count.scenarios]

    shards_by_run = defaultdict(list)
    for shard in shards:
        shards_by_run[shard.checkpoint_sha256, shard.run].append(shard)
    shard_gaps: list[ImportGap] = []
    for run, shards_of_run in shards_by_run.items():
        met_in_run = [count for count in counts_met if (count.checkpoint_sha256, count.run) == run]
        shard_gaps += _shard_gaps(shards_of_run, counted=_scenarios_in(met_in_run))
    return list(dict.fromkeys(shard_gaps + count_gaps))


def _shard_gaps(shards: Sequence[DeclaredShard], counted: set[ImportedScenario]) -> Iterator[ImportGap]:
    """Yield a gap for each scenario of one run that lacks a shard. `counted` have exactly their declared episodes.

    A run may have been started again with another number of shards. If that attempt is complete and the count is met,
    the first one is no longer awaited.
    """
    attempts = defaultdict(list)
    for shard in shards:
        attempts[shard.shards, shard.repetition].append(shard)
    missing_by_scenario = defaultdict(list)
    for (total, _), attempt in attempts.items():
        for scenario, missing in _missing_in_attempt(attempt, total, counted):
            missing_by_scenario[scenario].append(missing)
    for scenario, missing_by_attempt in missing_by_scenario.items():
        if scenario in counted and not all(missing_by_attempt):
            continue
        yield from (_gap(shards[0], scenario, missing) for missing in missing_by_attempt if missing)


def _missing_in_attempt(
    attempt: Sequence[DeclaredShard], total: int | None, counted: set[ImportedScenario]
) -> Iterator[tuple[ImportedScenario, str]]:
    """Yield each scenario with what it lacks, which is empty if it is complete.

    A scenario needs episodes from every shard, since another evaluation may have the same shard numbers. It needs
    fewer only if it has its declared count, or if each scenario went to a single shard.
    """
    arrivals = Counter(shard.shard for shard in attempt if shard.shard is not None)
    missing_in_run = _missing_shards(set(arrivals), total)
    shards_of: dict[ImportedScenario, set[str]] = {}
    for shard in attempt:
        for scenario in shard.scenarios:
            shards_of.setdefault(scenario, set()).update([] if shard.shard is None else [shard.shard])
    each_in_one_shard = all(len(names) == 1 for names in shards_of.values())
    is_split_by_scenario = each_in_one_shard and len(set(arrivals.values())) == 1

    for scenario, names in shards_of.items():
        if missing_in_run or is_split_by_scenario or total is None or (names and scenario in counted):
            yield scenario, missing_in_run
        else:
            yield scenario, _missing_shards(names, total)


def _missing_shards(names: set[str], total: int | None) -> str:
    """Say which shards are missing, or return an empty text. Their numbers may start at 0 or at 1."""
    if not names:
        return "the run was cut short"
    if not all(name.isdecimal() for name in names):
        return f"only {len(names)} of {total} shards have arrived" if len(names) < (total or 0) else ""
    numbers = {int(name) for name in names}
    first = 0 if 0 in numbers else 1
    expected = range(first, first + total) if total else range(first, max(numbers))
    absent = [str(number) for number in expected if number not in numbers]
    if not absent:
        return ""
    if total and first == 1 and total not in numbers:
        return f"only {len(numbers)} of {total} shards have arrived"  # Either numbering fits.
    of_total = f" of {total}" if total else ""
    if len(absent) == 1:
        return f"shard {absent[0]}{of_total} is missing"
    return f"shards {short_list(absent)}{of_total} are missing"


def _scenarios_in(declarations: Iterable[Declaration]) -> set[ImportedScenario]:
    return {scenario for declaration in declarations for scenario in declaration.scenarios}


def _gap(declaration: Declaration, scenario: ImportedScenario, missing: str) -> ImportGap:
    in_run = f" in the run '{declaration.run}'" if declaration.run else ""
    return ImportGap(checkpoint_sha256=declaration.checkpoint_sha256, scenario=scenario, missing=missing + in_run)
