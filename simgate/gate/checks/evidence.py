"""The checks on the evidence itself: the simulator's level, incidents with no scenario and errors."""

from collections.abc import Iterator

import polars as pl

from simgate.gate.checks.check import Check
from simgate.gate.validity.records import TaskValidity
from simgate.gate.waivers import Waivers, waiver_id
from simgate.scenarios.suite import Suite
from simgate.system.text import count, some
from simgate.workspace.settings import SUCCESS, TrialSettings


def check_simulator(validity: TaskValidity, rules: TrialSettings) -> Check:
    values = validity.model_dump(include={"n", "pearson", "pearson_lower", "spearman", "kendall", "mmrv", "gap"})
    numbers = {name: value for name, value in values.items() if value is not None}
    finding = f"The simulator's level is `{validity.level}`: {validity.reason}"
    if validity.measure != SUCCESS:
        finding = f"By {validity.measure}, t{finding[1:]}"
    if validity.rests_on:
        finding += (
            f"; without {some(validity.rests_on)} it would be lower"
            if len(validity.rests_on) == 1
            else f"; without any one of {some(validity.rests_on)} it would be lower"
        )
    if validity.in_error:  # Either level is the milder one for some check, so neither is the worst case.
        reason = (
            f"The simulator's level is in doubt, because episodes of {some(list(validity.in_error))} ended in errors."
        )
        return Check(name="simulator", status="insufficient", reason=reason, numbers=numbers)
    if validity.level == "gate":
        return Check(name="simulator", status="pass", reason=f"{finding}.", numbers=numbers)
    reason = f"{finding}; so `ship` takes {count(rules.per_stratum_without_sim, 'real trial')} in each stratum."
    return Check(name="simulator", status="warn", reason=reason, numbers=numbers)


def check_coverage(suite: Suite) -> Iterator[Check]:
    must_fix = list(suite.unaccepted)
    others = sum(len(group.incidents) - len(group.must_fix) for group in suite.uncovered)
    numbers: dict[str, float] = {"must_fix": len(must_fix), "others": others}
    if must_fix:
        waiting = [e.scenario.id for e in suite.entries if e.origin == "proposal" and e.must_fix]
        searched = {incident for finding in suite.findings for incident in finding.incidents}
        advice = "run `simgate expand`, or close it with a reason"
        if waiting:
            advice = f"review the proposal, and run `simgate scenarios accept {waiting[0]}`"
        elif flaws := [suite.spoiled[incident] for incident in must_fix if incident in suite.spoiled]:
            advice = flaws[0]
        elif searched.issuperset(must_fix):
            advice = "write one that names it under `incidents`, or close it with a reason"
        reason = f"No accepted scenario stands for {count(len(must_fix), 'must-fix incident')} ({some(must_fix)})"
        yield Check(name="coverage", status="insufficient", reason=f"{reason}: {advice}.", numbers=numbers)
    elif others:
        reason = (
            f"No scenario stands for {count(others, 'incident')} ({some(sorted({g.type for g in suite.uncovered}))})."
        )
        yield Check(name="coverage", status="warn", reason=reason, numbers=numbers)
    if missed := [finding for finding in suite.findings if finding.outcome == "not_reproduced"]:
        incidents = [incident for finding in missed for incident in finding.incidents]
        reason = f"The simulator does not reproduce {count(len(incidents), 'incident')} ({some(incidents, 3)})."
        yield Check(name="reproduction", status="warn", reason=reason, numbers={"incidents": len(incidents)})


def check_unconfirmed(suite: Suite, waivers: Waivers) -> Iterator[Check]:
    """Naming a must-fix incident does not show that a scenario provokes it."""
    for entry in suite.entries:
        scenario = entry.scenario
        if entry.origin != "library" or not entry.must_fix:
            continue
        name = f"unconfirmed/{scenario.id}"
        if suite.unconfirmed is None and entry.stands_for and not entry.confirmed:  # The first release only warned.
            yield Check(name=name, status="warn", reason=f"No search has shown {scenario.id} to provoke its incident.")
        incidents = sorted(set(entry.stands_for).intersection(suite.unconfirmed or ()))
        if incidents:
            finding = (
                f"{scenario.id} names {count(len(incidents), 'must-fix incident')} ({some(incidents)}), and has not "
                "been shown to provoke that failure."
            )
            change = waiver_id("unconfirmed", scenario.task, scenario.conditions, incidents)
            yield waivers.check(name, change, "insufficient", finding, f"Run `simgate expand {incidents[0]}`")


def check_errors(episodes: pl.DataFrame) -> Iterator[Check]:
    episodes = episodes.unique("key")  # An imported one serves both the gate and the correlation.
    failed = episodes.filter(pl.col("error").is_not_null())
    if len(failed):
        checkpoint, error, _ = (
            failed.group_by("checkpoint", "error")
            .len()
            .sort(-pl.col("len").cast(pl.Int64), "checkpoint", "error")
            .row(0)
        )
        reason = (
            f"{len(failed):,} of {count(len(episodes), 'episode')} ended in an error (most often, "
            f"for {checkpoint}: {error})."
        )
        yield Check(name="errors", status="warn", reason=reason, numbers={"errors": len(failed)})
