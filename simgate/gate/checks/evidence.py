"""Checks on the evidence itself: the simulator's level, incidents that no scenario covers, and episodes in error."""

from collections import defaultdict
from collections.abc import Iterator

import polars as pl

from simgate.gate.checks.check import Check
from simgate.gate.validity.records import FamilyValidity, TaskValidity
from simgate.gate.waivers import Waivers, waiver_id
from simgate.scenarios.suite import Suite
from simgate.system.text import count, short_list
from simgate.workspace.settings import SUCCESS, FamilySettings, TrialSettings


def check_simulator(validity: TaskValidity, rules: TrialSettings) -> Check:
    """Report the simulator's level for a task that is gated alone."""
    needed = f"{count(rules.per_stratum_without_sim, 'real trial')} in each stratum"
    return _level_check(validity, _describe_level(validity), needed)


def check_family_simulator(validity: FamilyValidity, rules: FamilySettings) -> Check:
    """Report the simulator's level for all of a family's tasks."""
    opening = "The" if validity.measure == SUCCESS else f"By {validity.measure}, the"
    finding = f"{opening} simulator's level is `{validity.level}`: {validity.reason}"
    if validity.level == "gate" and validity.uncompared_tasks:
        finding += f"; it was not compared on {short_list(validity.uncompared_tasks)}"
    needed = f"{count(rules.trials_without_sim, 'real trial')} of the family"
    return _level_check(validity, finding, needed)


def _level_check(validity: TaskValidity | FamilyValidity, finding: str, needed: str) -> Check:
    """Return the check on a level. One below `gate` only warns, because `ship` then needs more real trials."""
    statistics = validity.model_dump(include={"n", "pearson", "pearson_lower", "spearman", "kendall", "mmrv", "gap"})
    numbers = {key: value for key, value in statistics.items() if value is not None}
    if validity.in_error:  # Either level is the milder one for some check, so neither is the worst case.
        checkpoints = short_list(list(validity.in_error))
        reason = f"The simulator's level is in doubt, because episodes of {checkpoints} ended in errors."
        return Check(name="simulator", status="insufficient", reason=reason, numbers=numbers)
    if validity.level == "gate":
        return Check(name="simulator", status="pass", reason=f"{finding}.", numbers=numbers)
    return Check(name="simulator", status="warn", reason=f"{finding}; so `ship` needs {needed}.", numbers=numbers)


def _describe_level(validity: TaskValidity) -> str:
    opening = "The" if validity.measure == SUCCESS else f"By {validity.measure}, the"
    finding = f"{opening} simulator's level is `{validity.level}`: {validity.reason}"
    decisive = validity.decisive_checkpoints
    if not decisive:
        return finding
    if len(decisive) == 1:
        return f"{finding}; without {short_list(decisive)} it would be lower"
    return f"{finding}; without any one of {short_list(decisive)} it would be lower"


def check_coverage(suite: Suite) -> Iterator[Check]:
    """Block for a must-fix incident that no accepted scenario covers. Warn of other uncovered incidents."""
    must_fix = list(suite.unaccepted)
    others = sum(len(group.incidents) - len(group.must_fix) for group in suite.uncovered)
    numbers: dict[str, float] = {"must_fix": len(must_fix), "others": others}
    if must_fix:
        advice = _coverage_advice(suite, must_fix)
        reason = (
            f"No accepted scenario covers {count(len(must_fix), 'must-fix incident')} "
            f"({short_list(must_fix)}): {advice}."
        )
        yield Check(name="coverage", status="insufficient", reason=reason, numbers=numbers)
    elif others:
        incident_types = sorted({group.type for group in suite.uncovered})
        reason = f"No scenario covers {count(others, 'incident')} ({short_list(incident_types)})."
        yield Check(name="coverage", status="warn", reason=reason, numbers=numbers)

    failed_searches = [search for search in suite.findings if search.outcome == "not_reproduced"]
    if failed_searches:
        incidents = [incident for search in failed_searches for incident in search.incidents]
        reason = f"The simulator does not reproduce {count(len(incidents), 'incident')} ({short_list(incidents, 3)})."
        yield Check(name="reproduction", status="warn", reason=reason, numbers={"incidents": len(incidents)})


def _coverage_advice(suite: Suite, must_fix: list[str]) -> str:
    """Return the next step toward covering these incidents."""
    proposals = [entry.scenario.id for entry in suite.entries if entry.origin == "proposal" and entry.must_fix]
    if proposals:
        return f"review the proposal, and run `simgate scenarios accept {proposals[0]}`"
    for incident in must_fix:
        if incident in suite.spoiled:
            return suite.spoiled[incident]
    searched = {incident for search in suite.findings for incident in search.incidents}
    if searched.issuperset(must_fix):
        return "write a scenario that names it under `incidents`, or close it with a reason"
    return "run `simgate expand`, or close it with a reason"


def check_unconfirmed(suite: Suite, waivers: Waivers) -> Iterator[Check]:
    """Block for a library scenario that names a must-fix incident, and has not been shown to provoke it."""
    for entry in suite.entries:
        if entry.origin != "library" or not entry.must_fix:
            continue
        scenario = entry.scenario
        name = f"unconfirmed/{scenario.id}"
        if (
            suite.unconfirmed is None and entry.covered_incidents and not entry.confirmed
        ):  # The first release only warned.
            yield Check(name=name, status="warn", reason=f"No search has shown {scenario.id} to provoke its incident.")
        incidents = sorted(set(entry.covered_incidents).intersection(suite.unconfirmed or ()))
        if incidents:
            finding = (
                f"{scenario.id} names {count(len(incidents), 'must-fix incident')} "
                f"({short_list(incidents)}), and has not "
                "been shown to provoke that failure."
            )
            change_id = waiver_id("unconfirmed", scenario.task, scenario.conditions, incidents)
            yield waivers.check(name, change_id, "insufficient", finding, f"Run `simgate expand {incidents[0]}`")


def check_acceptances(suite: Suite) -> Iterator[Check]:
    """Warn of each scenario that covers a must-fix incident only because a person has accepted it."""
    sentences_by_scenario = defaultdict(list)
    for acceptance in suite.acceptances:
        incident_ids = list(acceptance.incidents)
        incidents = f"{count(len(incident_ids), 'must-fix incident')} ({short_list(incident_ids)})"
        justification = f": {acceptance.reason.removesuffix('.')}" if acceptance.reason else ""
        sentences_by_scenario[acceptance.scenario].append(
            f"The cause of {incidents} is not identified. {acceptance.by} accepted {acceptance.scenario}, "
            f"which makes the same failure, on {acceptance.at:%Y-%m-%d}{justification}."
        )
    for scenario_id, sentences in sentences_by_scenario.items():
        yield Check(name=f"cause/{scenario_id}", status="warn", reason=" ".join(sentences))


def check_errors(episodes: pl.DataFrame) -> Iterator[Check]:
    """Warn of episodes that ended in an error, and name the most common error."""
    episodes = episodes.unique("key")  # An imported episode serves both the gate and the correlation.
    in_error = episodes.filter(pl.col("error").is_not_null())
    if in_error.is_empty():
        return
    error_counts = in_error.group_by("checkpoint", "error").len()
    most_common_first = error_counts.sort(-pl.col("len").cast(pl.Int64), "checkpoint", "error")
    checkpoint, error, _ = most_common_first.row(0)
    reason = (
        f"{len(in_error):,} of {count(len(episodes), 'episode')} ended in an error (most often, "
        f"for {checkpoint}: {error})."
    )
    yield Check(name="errors", status="warn", reason=reason, numbers={"errors": len(in_error)})
