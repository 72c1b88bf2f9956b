"""Is a checkpoint good for the wrong reasons? A sample is run again with changes that should not matter."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from simgate.faults.variants import CHANGES, OTHER_ENGINE, PLAIN
from simgate.gate.checks.check import Check, Status
from simgate.gate.outcomes import NO_MARKS, UNKNOWN, Marks, OutcomeArrays, PairedCounts, first
from simgate.policies.lineup import Lineup
from simgate.rollout.runner import EpisodeRequest
from simgate.rollout.runtime import Runtime
from simgate.scenarios.draws import PROBE, family_of
from simgate.scenarios.suite import Suite
from simgate.stats import binomial
from simgate.system.hashing import hash_value
from simgate.system.text import count, percent, points
from simgate.tasks.facts import TaskFacts
from simgate.workspace.settings import GateSettings


def probe_requests(suite: Suite, lineup: Lineup, runtime: Runtime, settings: GateSettings) -> list[EpisodeRequest]:
    """The sample is dealt out over the scenarios with thresholds. Those that need another scene come in only alone."""
    structural = runtime.facts_of(lineup.task).structural_faults
    judged = [entry.scenario for entry in suite.of_task(lineup.task) if entry.role == "thresholds"]
    usual = [scenario for scenario in judged if not any(fault.name in structural for fault in scenario.fault_specs)]
    # In an order that the candidate's hash sets, since there may be more scenarios than episodes.
    family = family_of(PROBE, lineup.candidate.sha256)
    distinct = {hash_value([family, one.purpose, one.conditions]): one for one in usual or judged}
    each, more = divmod(settings.probes.episodes, len(distinct) or 1)
    return [
        EpisodeRequest(lineup.candidate, distinct[key], family, each + (place < more), variant=variant)
        for variant in runtime.variants
        for place, key in enumerate(sorted(distinct))
        if each or place < more
    ]


def check_probes(
    orders: list[EpisodeRequest],
    outcomes: OutcomeArrays,
    episodes: pl.DataFrame,
    runtime: Runtime,
    settings: GateSettings,
) -> Iterator[Check]:
    """A flag says that the episodes are no evidence, and not that the checkpoint is bad, so it is `insufficient`."""
    if not orders:
        if runtime.variants and not settings.probes.episodes:
            reason = "The probes are off, so nothing shows that it does not exploit the simulator."
            yield Check(name="probe", status="warn", reason=reason)
        return
    # The variants other than the plain one, and the two extremes, share the risk of a false flag.
    confidence, most = 1 - (1 - settings.confidence) / (len(runtime.variants) + 1), settings.probes.most_lost
    plain = _went_well(orders, outcomes, PLAIN)
    for variant in (name for name in runtime.variants if name != PLAIN):
        varied = _went_well(orders, outcomes, variant)
        pairs = PairedCounts.of(varied, plain)
        lost = binomial.paired_loss_bounds(pairs.worst_losses, pairs.gains, pairs.count, confidence)[0]
        change = (
            f"On {runtime.other.engine}" if variant == OTHER_ENGINE and runtime.other else f"With {CHANGES[variant]}"
        )
        errors = f", and {count(int((varied == UNKNOWN).sum() + (plain == UNKNOWN).sum()), 'error')}" * pairs.errors
        found = (
            f"{change}, {(varied == 1).sum():,} of {len(varied):,} episodes went well, against "
            f"{(plain == 1).sum():,}{errors}"
        )
        why = (
            "those errors could hide a collapse"
            if pairs.worst_losses > 2 * pairs.losses
            else "its score rests on the simulator"
        )
        flag = f": that is at least {points(lost)} worse, so {why}" if lost > most else ""
        numbers = {**pairs.numbers, "loss_lower": lost}
        status: Status = "insufficient" if flag else "pass"
        yield Check(name=f"probe/{variant}", status=status, reason=f"{found}{flag}.", threshold=most, numbers=numbers)
    successes = episodes.filter(use=f"{PROBE}/{PLAIN}", success=True)
    yield from _check_extremes(successes, runtime.facts_of(orders[0].scenario.task), confidence, most)


def _went_well(orders: list[EpisodeRequest], outcomes: OutcomeArrays, variant: str) -> Marks:
    """A success with no violation."""
    marks = np.hstack(
        [
            first(outcomes.get((order.use, order.checkpoint.sha256, order.scenario.id), NO_MARKS), order.count)
            for order in orders
            if order.variant == variant
        ]
    )
    well: Marks = marks.min(axis=0)
    return well


def _check_extremes(successes: pl.DataFrame, task: TaskFacts, confidence: float, most: float) -> Iterator[Check]:
    for name, column, limit, unit, did in (
        ("penetration", "penetration_m", task.penetration_m, "m", "one thing sank into another by more than"),
        ("speed", "top_speed_m_s", task.top_speed_m_s, "m/s", "something moved faster than"),
    ):
        if len(values := successes[column].drop_nulls().to_numpy()):
            beyond = int((values > limit).sum())
            share = binomial.lower_bound(beyond, len(values), confidence)
            found = (
                f"In {beyond:,} of {count(len(values), 'success', 'successes')}, {did} {limit:g} {unit} (at "
                f"most {values.max():.2g})"
            )
            flag = f": at least {percent(share)} of its successes could not happen on hardware" if share > most else ""
            status: Status = "insufficient" if flag else "pass"
            numbers = {"beyond": beyond, "successes": len(values), "most": float(values.max()), "limit": limit}
            yield Check(name=f"probe/{name}", status=status, reason=f"{found}{flag}.", threshold=most, numbers=numbers)
