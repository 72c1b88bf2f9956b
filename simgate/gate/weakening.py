"""Compare two standards, and name each way in which the later one asks less, or more."""

from collections.abc import Collection, Iterator
from functools import reduce
from operator import getitem
from typing import Any

from simgate.gate.criteria import BUILT_IN, AcceptanceCriteria
from simgate.gate.plugin_code import plugin_differences
from simgate.gate.upgrades import PROVISIONAL, upgrades
from simgate.rollout.behaviour import TASK
from simgate.scenarios.changes.change import Change, as_strengthening, as_weakening
from simgate.scenarios.changes.difference import Difference
from simgate.scenarios.comparing import strengthenings, weakenings
from simgate.scenarios.hazards import relaxations
from simgate.scenarios.suite import SuiteEntry
from simgate.tasks.registry import Specs

STRICTER = {
    "gate.confidence": 1,
    "gate.force_limit_n": -1,
    "gate.person_force_limit_n": -1,
    "gate.speed_near_person_m_s": -1,
    "cell.near_m": 1,
    "cell.near_miss_m": 1,
    "gate.regression_margin": -1,
    "gate.overall_regression_margin": -1,
    "gate.trials.per_stratum": 1,
    "gate.trials.per_stratum_without_sim": 1,
    "gate.trials.success_at_least": 1,
    "gate.trials.stratum_success_at_least": 1,
    "gate.trials.max_age_days": -1,
    "gate.trials.needs_success": 1,
    "gate.trials.session_correlation": 1,
    "gate.probes.episodes": 1,
    "gate.probes.most_lost": -1,
    "gate.probes.other_engine": 1,
    "correlation.least_checkpoints": 1,
    "correlation.least_trials": 1,
    "correlation.pearson_lower_at_least": 1,
    "correlation.spearman_at_least": 1,
    "correlation.mmrv_at_most": -1,
    "suite.correlation_episodes": 1,
}
"""For each key of params.yaml: 1 where a higher value is stricter, and -1 where a lower one is."""


def weakened(old: AcceptanceCriteria, new: AcceptanceCriteria, specs: Specs, settled: Collection[str]) -> list[Change]:
    """`settled` are the incidents that a person has closed or triaged anew."""
    differences = [*_eased(old, new), *_changed_either_way(old, new)]
    return [*weakenings(_after_upgrades(old, new), new.entries, specs, settled), *map(as_weakening, differences)]


def strengthened(old: AcceptanceCriteria, new: AcceptanceCriteria, specs: Specs) -> list[Change]:
    return [*strengthenings(_after_upgrades(old, new), new.entries, specs), *map(as_strengthening, _eased(new, old))]


def _after_upgrades(old: AcceptanceCriteria, new: AcceptanceCriteria) -> list[SuiteEntry]:
    """Return the old scenarios as the new release would have made them. What it changed is none of the team's doing."""
    upgraded = {upgrade.part for upgrade in upgrades(old.behaviour, new.behaviour)}
    task_limits_s = {
        entry.scenario.task: entry.time_limit_s for entry in new.entries if entry.scenario.time_limit_s is None
    }
    guarded = {incident for entry in new.entries for incident in entry.stands_for}
    entries = []
    for entry in old.entries:
        task = entry.scenario.task
        if PROVISIONAL in upgraded and entry.origin == "provisional" and guarded.issuperset(entry.incidents):
            continue
        if TASK + task in upgraded and entry.scenario.time_limit_s is None and task in task_limits_s:
            entry = entry.model_copy(update={"time_limit_s": task_limits_s[task]})
        entries.append(entry)
    return entries


def _eased(old: AcceptanceCriteria, new: AcceptanceCriteria) -> Iterator[Difference]:
    """Yield the differences outside the suite that have a direction."""
    yield from _eased_settings(old, new)
    new_hazards = {hazard.id: hazard for hazard in new.hazards}
    for hazard in old.hazards:
        yield from relaxations(hazard, new_hazards.get(hazard.id), old.tasks.keys() & new.tasks.keys())
    yield from _smaller_zones(old, new)
    for task in sorted(set(old.with_baseline) - set(new.with_baseline)):
        yield Difference("setting", "baseline_removed", "baseline", {"task": task})
    remaining = {trial for trials in new.trials.values() for trial in trials}
    for source, trials in old.trials.items():
        lost = [trial for trial in trials if trial not in remaining]
        if lost:
            yield Difference("trials", "trials_removed", source, {"trials": lost})


def _changed_either_way(old: AcceptanceCriteria, new: AcceptanceCriteria) -> Iterator[Difference]:
    """Yield the differences that count as a weakening in both directions."""
    if old.correlation.measure != new.correlation.measure:  # A team could pick the one that agrees.
        yield _setting("correlation.measure", old.correlation.measure, new.correlation.measure)
    # A layer that the real cell lacks would hide what the policy does, so a new or another one needs a waiver.
    limits = new.cell.safety_layer.limits
    if limits and limits != old.cell.safety_layer.limits:
        yield Difference("setting", "safety_layer", "cell.safety_layer", {"limits": list(limits.items())})
    yield from plugin_differences(old.plugins, new.plugins)
    for task in sorted(old.tasks.keys() & new.tasks.keys()):
        if new.tasks[task] not in (old.tasks[task], BUILT_IN):
            yield Difference("task", "task_rules", task, {"before": old.tasks[task], "after": new.tasks[task]})


def _eased_settings(old: AcceptanceCriteria, new: AcceptanceCriteria) -> Iterator[Difference]:
    old_params = _as_params(old)
    new_params = _as_params(new)
    for key, stricter in STRICTER.items():
        before: Any = reduce(getitem, key.split("."), old_params)
        after: Any = reduce(getitem, key.split("."), new_params)
        if ((after or 0) - (before or 0)) * stricter < 0:
            yield _setting(key, before, after)
    for name in sorted(old.gate.trials.scores):
        before = old.gate.trials.thresholds[name]
        after = new.gate.trials.thresholds.get(name)
        if after is None or after[0] < before[0] or after[1] < before[1]:
            facts = {"before": before, "after": after}
            yield Difference("setting", "score_thresholds", f"gate.trials.scores.{name}", facts)


def _as_params(standard: AcceptanceCriteria) -> dict[str, Any]:
    """Return its settings under the keys that params.yaml has for them."""
    return {
        "gate": standard.gate.model_dump(),
        "cell": standard.cell.model_dump(),
        "correlation": standard.correlation.model_dump(),
        "suite": {"correlation_episodes": standard.correlation_episodes},
    }


def _setting(key: str, before: object, after: object) -> Difference:
    return Difference("setting", "setting", key, {"before": before, "after": after})


def _smaller_zones(old: AcceptanceCriteria, new: AcceptanceCriteria) -> Iterator[Difference]:
    for name, zone in old.cell.keep_out.items():
        if not any(other.contains(zone) for other in new.cell.keep_out.values()):
            now = new.cell.keep_out.get(name)
            after = now and {**now.axes, "task": now.task}
            yield Difference("setting", "zone_smaller", "cell.keep_out", {"zone": name, "after": after})
