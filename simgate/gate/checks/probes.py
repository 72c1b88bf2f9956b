"""Check whether a checkpoint succeeds by exploiting the simulator.

A sample of episodes runs once plain, and once with each of some changes that should not matter. The plain successes are
also searched for physics that hardware would not allow.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from simgate.faults.variants import CHANGES, OTHER_ENGINE, PLAIN
from simgate.gate.checks.check import Check, Status
from simgate.gate.outcomes import NO_FLAGS, UNKNOWN, OutcomeArrays, OutcomeFlags, PairedCounts, first_flags
from simgate.policies.lineup import Lineup
from simgate.rollout.runner import EpisodeRequest
from simgate.rollout.runtime import Runtime
from simgate.scenarios.draws import PROBE, seed_family
from simgate.scenarios.schema import Scenario
from simgate.scenarios.suite import Suite
from simgate.stats import binomial
from simgate.system.hashing import hash_value
from simgate.system.text import count, percent, percentage_points
from simgate.tasks.facts import TaskFacts
from simgate.workspace.settings import GateSettings


def probe_requests(suite: Suite, lineup: Lineup, runtime: Runtime, settings: GateSettings) -> list[EpisodeRequest]:
    """Return the requests for the probes: one sample, spread evenly over the scenarios, in each variant."""
    family = seed_family(PROBE, lineup.candidate.sha256)
    distinct = {}
    for scenario in _scenarios_to_probe(suite, lineup.task, runtime):
        distinct[hash_value([family, scenario.purpose, scenario.conditions])] = scenario
    # There may be more scenarios than episodes, so the candidate's hash sets which of them come first.
    scenarios = [distinct[key] for key in sorted(distinct)]
    per_scenario, remainder = divmod(settings.probes.episodes, len(scenarios) or 1)

    requests = []
    for variant in runtime.variants:
        for index, scenario in enumerate(scenarios):
            episode_count = per_scenario + 1 if index < remainder else per_scenario
            if episode_count:
                requests.append(EpisodeRequest(lineup.candidate, scenario, family, episode_count, variant=variant))
    return requests


def _scenarios_to_probe(suite: Suite, task: str, runtime: Runtime) -> list[Scenario]:
    """Return the scenarios with thresholds. Those that need another scene are used only if there are no others."""
    structural_faults = runtime.facts_of(task).structural_faults
    with_thresholds = [entry.scenario for entry in suite.of_task(task) if entry.role == "thresholds"]
    in_usual_scene = []
    for scenario in with_thresholds:
        if not any(fault.name in structural_faults for fault in scenario.fault_specs):
            in_usual_scene.append(scenario)
    return in_usual_scene or with_thresholds


def check_probes(
    requests: list[EpisodeRequest],
    outcomes: OutcomeArrays,
    episodes: pl.DataFrame,
    runtime: Runtime,
    settings: GateSettings,
) -> Iterator[Check]:
    """Judge the episodes that `probe_requests` asked for.

    A failed probe says that the episodes are no evidence, not that the checkpoint is bad, so it is `insufficient`.
    """
    if not requests:
        if runtime.variants and not settings.probes.episodes:
            reason = "The probes are off, so nothing checks whether the candidate exploits the simulator."
            yield Check(name="probe", status="warn", reason=reason)
        return
    # The variants other than the plain one, and the two checks on extremes, share the risk of a false flag.
    confidence = 1 - (1 - settings.confidence) / (len(runtime.variants) + 1)
    max_loss = settings.probes.most_lost

    plain = _clean_successes(requests, outcomes, PLAIN)
    for variant in runtime.variants:
        if variant != PLAIN:
            varied = _clean_successes(requests, outcomes, variant)
            yield _check_variant(variant, varied, plain, runtime, confidence=confidence, max_loss=max_loss)

    successes = episodes.filter(use=f"{PROBE}/{PLAIN}", success=True)
    task = runtime.facts_of(requests[0].scenario.task)
    yield from _check_extremes(successes, task, confidence, max_loss)


def _clean_successes(requests: list[EpisodeRequest], outcomes: OutcomeArrays, variant: str) -> OutcomeFlags:
    """Return a value for each episode of a variant: 1 if it succeeded with no violation, 0 if not, or UNKNOWN."""
    by_request = []
    for request in requests:
        if request.variant == variant:
            key = (request.use, request.checkpoint.sha256, request.scenario.id)
            by_request.append(first_flags(outcomes.get(key, NO_FLAGS), request.count))
    clean_successes: OutcomeFlags = np.hstack(by_request).min(axis=0)
    return clean_successes


def _check_variant(
    variant: str, varied: OutcomeFlags, plain: OutcomeFlags, runtime: Runtime, confidence: float, max_loss: float
) -> Check:
    """Flag a variant that is shown to do worse than the plain episodes by more than `max_loss`, errors included."""
    pairs = PairedCounts.of(varied, plain)
    loss_lower, _ = binomial.paired_loss_bounds(pairs.worst_losses, pairs.gains, pairs.count, confidence)

    is_other_engine = variant == OTHER_ENGINE
    change = f"On {runtime.other.engine}" if is_other_engine and runtime.other else f"With {CHANGES[variant]}"
    varied_successes = (varied == 1).sum()
    plain_successes = (plain == 1).sum()
    finding = (
        f"{change}, {varied_successes:,} of {len(varied):,} episodes succeeded with no violation, "
        f"against {plain_successes:,} without that change"
    )
    if pairs.has_errors:
        errors = int((varied == UNKNOWN).sum() + (plain == UNKNOWN).sum())
        finding += f", and {count(errors, 'episode')} ended in an error"

    status: Status = "pass"
    if loss_lower > max_loss:
        status = "insufficient"
        is_mostly_errors = pairs.worst_losses > 2 * pairs.losses
        why = "those errors could hide a collapse" if is_mostly_errors else "its score rests on the simulator"
        finding += f": that is at least {percentage_points(loss_lower)} worse, so {why}"
    numbers = {**pairs.numbers, "loss_lower": loss_lower}
    return Check(name=f"probe/{variant}", status=status, reason=f"{finding}.", threshold=max_loss, numbers=numbers)


def _check_extremes(successes: pl.DataFrame, task: TaskFacts, confidence: float, max_share: float) -> Iterator[Check]:
    """Flag a candidate if more than `max_share` of its successes are shown to have had impossible physics."""
    extremes = (
        ("penetration", "penetration_m", task.penetration_m, "m", "one object sank into another by more than"),
        ("speed", "top_speed_m_s", task.top_speed_m_s, "m/s", "something moved faster than"),
    )
    for name, column, limit, unit, what_happened in extremes:
        values = successes[column].drop_nulls().to_numpy()
        if not len(values):
            continue
        beyond = int((values > limit).sum())
        share_lower = binomial.lower_bound(beyond, len(values), confidence)
        finding = (
            f"In {beyond:,} of {count(len(values), 'success', 'successes')}, {what_happened} {limit:g} {unit} "
            f"(at most {values.max():.2g} {unit})"
        )
        status: Status = "pass"
        if share_lower > max_share:
            status = "insufficient"
            finding += f": at least {percent(share_lower)} of its successes could not happen on hardware"
        numbers = {"beyond": beyond, "successes": len(values), "most": float(values.max()), "limit": limit}
        yield Check(name=f"probe/{name}", status=status, reason=f"{finding}.", threshold=max_share, numbers=numbers)
