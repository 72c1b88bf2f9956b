"""The checks on the evidence itself: the simulator's level, incidents with no scenario, unread data and errors."""

from collections.abc import Iterator, Sequence

import polars as pl

from simgate.fleet.summary import Intake
from simgate.gate.checks import Check
from simgate.gate.validity import TaskValidity
from simgate.policies.checkpoints import Checkpoint
from simgate.scenarios.suite import Entry, Suite
from simgate.settings import SUCCESS, TrialSettings
from simgate.text import count, percent, some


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
    for entry in suite.entries:
        if entry.origin == "library" and entry.must_fix and entry.stands_for and not entry.confirmed:
            name = entry.scenario.id
            reason = (
                f"{name} stands for a must-fix incident on a person's word: no search has shown it to reproduce one."
            )
            yield Check(name=f"unconfirmed/{name}", status="warn", reason=reason)
    if missed := [finding for finding in suite.findings if finding.outcome == "not_reproduced"]:
        incidents = [incident for finding in missed for incident in finding.incidents]
        reason = f"The simulator does not reproduce {count(len(incidents), 'incident')} ({some(incidents, 3)})."
        yield Check(name="reproduction", status="warn", reason=reason, numbers={"incidents": len(incidents)})


def check_reach(entries: Sequence[Entry], candidate: Checkpoint, episodes: pl.DataFrame) -> Iterator[Check]:
    """A fault tests nothing where the policy does not take what it acts on, or has finished before it begins."""
    missed = episodes.filter(use="gate", checkpoint_sha256=candidate.sha256).group_by("scenario")
    shares = dict(missed.agg((pl.col("unreached_faults") > 0).mean()).iter_rows())
    ends = pl.col("final_state").drop_nulls()
    alike = {name for name, same in missed.agg((ends.n_unique() == 1) & (ends.len() > 1)).iter_rows() if same}
    for entry in entries:
        name = entry.scenario.id
        if idle := entry.scenario.idle_faults(candidate.manifest.takes):
            reason = f"In {name}, {some(idle)} reaches nothing that {candidate.name} uses."
        elif (shares.get(name) or 0) > 0.5:
            reason = f"In {name}, {percent(shares[name])} of the episodes were over before a fault began."
        elif name in alike:
            reason = f"In {name} every episode ended in the very same state, so they may all be one episode."
        else:
            continue
        yield Check(name=f"reach/{name}", status="insufficient" if entry.must_fix else "warn", reason=reason)


def check_intake(intake: Intake, candidate: Checkpoint) -> Iterator[Check]:
    """A trial that cannot be read may be a failure, so the ones that could be read do not settle the matter."""
    doubts = [doubt for doubt in intake.doubts if doubt.checkpoint_sha256 in (None, candidate.sha256)]
    if doubts:
        rows, first = sum(doubt.rows for doubt in doubts), doubts[0].first
        reason = (
            f"{count(rows, 'row')} in quarantine may be the candidate's trials: mend the file and take it in again "
            f"(first: {first.place}: {first.reason})."
        )
        yield Check(name="quarantine", status="insufficient", reason=reason, numbers={"rows": rows})
    elif severe := intake.severe_doubt:
        reason = (
            f"{count(severe.rows, 'row')} in quarantine may be severe incidents: mend the file and take it in again "
            f"(first: {severe.first.place}: {severe.first.reason})."
        )
        yield Check(name="quarantine", status="insufficient", reason=reason, numbers={"rows": severe.rows})
    elif intake.quarantined:
        reason = f"The quarantine holds {count(intake.quarantined, 'row')}, and none is a trial of the candidate."
        yield Check(name="quarantine", status="warn", reason=reason, numbers={"rows": intake.quarantined})
    if intake.refused:
        first_file = intake.refused[0]
        reason = (
            f"{count(len(intake.refused), 'file')} in the inbox could not be read and may hold failed trials or "
            f"incidents: mend or remove each (first: {first_file.source}: {first_file.reason.splitlines()[0]})"
        )
        yield Check(name="inbox", status="insufficient", reason=reason, numbers={"files": len(intake.refused)})
    if intake.waiting:
        tables = [waiting for waiting in intake.waiting if not waiting.is_log]
        one, doubt = (tables or intake.waiting)[0], ", and may hold failed trials or incidents" if tables else ""
        reason = (
            f"{count(len(intake.waiting), 'half-written file')} in the inbox will be read next time{doubt} "
            f"(first: {one.source}: {one.reason})."
        )
        yield Check(name="waiting", status="insufficient" if tables else "warn", reason=reason)
    if intake.dismissals:
        listed = some(
            [f"{count(one.rows, 'row')} of {one.source}, by {one.by}: {one.reason}" for one in intake.dismissals]
        )
        yield Check(name="dismissed", status="warn", reason=f"Rows in quarantine were dismissed: {listed}.")
    if intake.waived:
        listed = some([f"{one.incident} ({one.how})" for one in intake.waived])
        reason = f"A person closed or marked down {count(len(intake.waived), 'must-fix incident')}: {listed}."
        yield Check(name="closed", status="warn", reason=reason, numbers={"incidents": len(intake.waived)})
    if intake.unmatched:
        trials, names = (
            sum(found.trials for found in intake.unmatched),
            [found.checkpoint for found in intake.unmatched],
        )
        reason = f"No checkpoint of the workspace matches {count(trials, 'trial')} ({some(names)})."
        yield Check(name="unmatched", status="warn", reason=reason, numbers={"trials": trials})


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
