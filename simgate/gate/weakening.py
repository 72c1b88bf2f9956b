"""Compare the acceptance criteria of two decisions, and name each way in which the later one asks less, or more.

The kind, the code and the facts of a `Difference` are hashed into its waiver's id, so they must keep their spelling.
"""

from collections.abc import Collection, Iterator
from typing import Any

from simgate.gate.criteria import BUILT_IN, AcceptanceCriteria
from simgate.gate.families import Family, families_of
from simgate.gate.plugin_code import plugin_differences
from simgate.gate.upgrades import PROVISIONAL_PART, upgrades_between
from simgate.rollout.behaviour import TASK_PREFIX
from simgate.scenarios.changes.change import Change, as_strengthening, as_weakening
from simgate.scenarios.changes.difference import Difference
from simgate.scenarios.comparing import strengthenings, weakenings
from simgate.scenarios.hazards import relaxations
from simgate.scenarios.suite import SuiteEntry
from simgate.tasks.registry import Specs
from simgate.workspace.settings import SUCCESS, TrialSettings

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


def find_weakenings(
    old: AcceptanceCriteria, new: AcceptanceCriteria, specs: Specs, settled: Collection[str]
) -> list[Change]:
    """Return each way in which `new` asks less than `old`.

    `settled` has the incidents that a person has closed or triaged anew.
    """
    differences = [*_eased(old, new), *_changed_either_way(old, new)]
    scenario_changes = weakenings(_upgraded_entries(old, new), new.entries, specs, settled)
    return [*scenario_changes, *map(as_weakening, differences)]


def find_strengthenings(old: AcceptanceCriteria, new: AcceptanceCriteria, specs: Specs) -> list[Change]:
    """Return each way in which `new` asks more than `old`."""
    scenario_changes = strengthenings(_upgraded_entries(old, new), new.entries, specs)
    differences = _eased(new, old)  # What would be eased on the way back has become stricter.
    return [*scenario_changes, *map(as_strengthening, differences)]


def _upgraded_entries(old: AcceptanceCriteria, new: AcceptanceCriteria) -> list[SuiteEntry]:
    """Return the old scenarios as the new release of simgate would have made them.

    What a release has changed is not the team's doing, so it is no weakening.
    """
    upgraded_parts = {upgrade.part for upgrade in upgrades_between(old.behaviour, new.behaviour)}
    covered_incidents = {incident for entry in new.entries for incident in entry.covered_incidents}
    default_time_limits_s = {}
    for entry in new.entries:
        if entry.scenario.time_limit_s is None:
            default_time_limits_s[entry.scenario.task] = entry.time_limit_s

    entries = []
    for entry in old.entries:
        is_made_differently = PROVISIONAL_PART in upgraded_parts and entry.origin == "provisional"
        if is_made_differently and covered_incidents.issuperset(entry.incidents):
            continue
        task = entry.scenario.task
        has_default_limit = entry.scenario.time_limit_s is None
        if TASK_PREFIX + task in upgraded_parts and has_default_limit and task in default_time_limits_s:
            entry = entry.model_copy(update={"time_limit_s": default_time_limits_s[task]})
        entries.append(entry)
    return entries


def _eased(old: AcceptanceCriteria, new: AcceptanceCriteria) -> Iterator[Difference]:
    """Yield what has become milder outside the scenarios."""
    yield from _eased_settings(old, new)
    yield from _eased_scores(old, new)
    yield from _eased_families(old, new)
    yield from _eased_hazards(old, new)
    yield from _smaller_zones(old, new)
    yield from _removed_baselines(old, new)
    yield from _removed_trials(old, new)


def _changed_either_way(old: AcceptanceCriteria, new: AcceptanceCriteria) -> Iterator[Difference]:
    """Yield the differences that have no stricter direction, and so always count as a weakening."""
    if old.correlation.measure != new.correlation.measure:  # A team could pick the measure that agrees.
        yield _setting_difference("correlation.measure", old.correlation.measure, new.correlation.measure)

    # A safety layer that the real cell lacks would hide what the policy does, so a new or changed one needs a waiver.
    limits = new.cell.safety_layer.limits
    if limits and limits != old.cell.safety_layer.limits:
        yield Difference("setting", "safety_layer", "cell.safety_layer", {"limits": list(limits.items())})

    yield from plugin_differences(old.plugins, new.plugins)

    for task in sorted(old.tasks.keys() & new.tasks.keys()):
        old_hash = old.tasks[task]
        new_hash = new.tasks[task]
        if new_hash not in (old_hash, BUILT_IN):
            yield Difference("task", "task_rules", task, {"before": old_hash, "after": new_hash})


def _eased_settings(old: AcceptanceCriteria, new: AcceptanceCriteria) -> Iterator[Difference]:
    old_params = _as_params(old)
    new_params = _as_params(new)
    for key, stricter_direction in STRICTER.items():
        before = _look_up(old_params, key)
        after = _look_up(new_params, key)
        increase = (after or 0) - (before or 0)  # A setting that is unset or off counts as 0.
        if increase * stricter_direction < 0:
            yield _setting_difference(key, before, after)


def _eased_scores(old: AcceptanceCriteria, new: AcceptanceCriteria) -> Iterator[Difference]:
    """Yield each score of the trials that was removed, or whose threshold is lower overall or in each stratum."""
    for name in sorted(old.gate.trials.scores):
        before = old.gate.trials.thresholds[name]
        after = new.gate.trials.thresholds.get(name)
        if after is None or after[0] < before[0] or after[1] < before[1]:
            facts = {"before": before, "after": after}
            yield Difference("setting", "score_thresholds", f"gate.trials.scores.{name}", facts)


def _eased_families(old: AcceptanceCriteria, new: AcceptanceCriteria) -> Iterator[Difference]:
    """Yield the tasks that lose their own bound or share it with more tasks, and the families that ask less.

    A task that joins a family dilutes the mean of the others. Renaming or splitting a family is no weakening.
    """
    old_families = families_of(old.tasks, old.gate)
    for family in families_of(new.tasks, new.gate):
        key = f"gate.families.{family.name}"
        members = set(family.tasks)
        predecessors = [old_family for old_family in old_families if members.intersection(old_family.tasks)]
        kept_together = max((members.intersection(earlier.tasks) for earlier in predecessors), key=len, default=set())
        joined = sorted(members - kept_together)
        if joined and members.intersection(old.tasks):
            yield Difference("setting", "family_joined", key, {"tasks": joined})

        after = _family_demands(family, new.gate.trials)
        for predecessor in predecessors:
            for name, before in _family_demands(predecessor, old.gate.trials).items():
                if after.get(name, before) < before:
                    yield _setting_difference(f"{key}.{name}", before, after[name])

    # A family may demand more than `gate.trials` does, so a task that leaves it can face a lower threshold.
    for family in old_families:
        left = [task for task in family.tasks if task in new.tasks and not new.gate.family_of(task)]
        least_mean, floor = family.thresholds(old.gate.trials).get(SUCCESS, (0.0, 0.0))
        rules = new.gate.trials
        if left and (rules.success_at_least < least_mean or rules.stratum_success_at_least < floor):
            yield Difference("setting", "family_left", f"gate.families.{family.name}", {"tasks": left})


def _family_demands(family: Family, rules: TrialSettings) -> dict[str, float]:
    """Return the family's counts and thresholds, by their keys. For each, a higher value is stricter."""
    demands: dict[str, float] = family.settings.model_dump(include={"trials", "trials_without_sim"})
    if rules.needs_success:
        least_mean, floor = family.thresholds(rules)[SUCCESS]
        demands["success_at_least"] = least_mean
        demands["floor"] = floor
    return demands


def _eased_hazards(old: AcceptanceCriteria, new: AcceptanceCriteria) -> Iterator[Difference]:
    new_hazards = {hazard.id: hazard for hazard in new.hazards}
    shared_tasks = old.tasks.keys() & new.tasks.keys()
    for hazard in old.hazards:
        yield from relaxations(hazard, new_hazards.get(hazard.id), shared_tasks)


def _smaller_zones(old: AcceptanceCriteria, new: AcceptanceCriteria) -> Iterator[Difference]:
    """Yield each old keep-out zone that lies within no new one, whatever their names."""
    for name, old_zone in old.cell.keep_out.items():
        if any(zone.contains(old_zone) for zone in new.cell.keep_out.values()):
            continue
        new_zone = new.cell.keep_out.get(name)
        after = {**new_zone.axes, "task": new_zone.task} if new_zone else None
        yield Difference("setting", "zone_smaller", "cell.keep_out", {"zone": name, "after": after})


def _removed_baselines(old: AcceptanceCriteria, new: AcceptanceCriteria) -> Iterator[Difference]:
    for task in sorted(set(old.with_baseline) - set(new.with_baseline)):
        yield Difference("setting", "baseline_removed", "baseline", {"task": task})


def _removed_trials(old: AcceptanceCriteria, new: AcceptanceCriteria) -> Iterator[Difference]:
    """Yield the held-out trials that were removed or revised, by file. A trial that moved to another file remains."""
    remaining = {trial for trials in new.trials.values() for trial in trials}
    for source, trials in old.trials.items():
        removed = [trial for trial in trials if trial not in remaining]
        if removed:
            yield Difference("trials", "trials_removed", source, {"trials": removed})


def _as_params(criteria: AcceptanceCriteria) -> dict[str, Any]:
    """Return the criteria's settings, nested as they are in params.yaml."""
    return {
        "gate": criteria.gate.model_dump(),
        "cell": criteria.cell.model_dump(),
        "correlation": criteria.correlation.model_dump(),
        "suite": {"correlation_episodes": criteria.correlation_episodes},
    }


def _look_up(params: dict[str, Any], dotted_key: str) -> Any:
    value: Any = params
    for key in dotted_key.split("."):
        value = value[key]
    return value


def _setting_difference(key: str, before: object, after: object) -> Difference:
    return Difference("setting", "setting", key, {"before": before, "after": after})
