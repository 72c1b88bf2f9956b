"""Checks that keep adverse results in force: what counted against a candidate counts again, until it is waived."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import polars as pl

from simgate.gate.adverse import AdverseRecord, AdverseResult, OtherHold, is_blocking
from simgate.gate.checks.check import Check, status_rank
from simgate.gate.circumstances import TRIAL_KINDS, Circumstances, Criterion
from simgate.gate.criteria import AcceptanceCriteria, ShippedCriteria
from simgate.gate.trial_series import measured_value
from simgate.gate.waivers import Waivers, waiver_id
from simgate.gate.weakening import find_weakenings
from simgate.rollout.behaviour import FAULT_PREFIX
from simgate.scenarios.changes.change import Change
from simgate.system.text import count
from simgate.tasks.registry import Specs

_TRIAL_SETTINGS = ("gate.trials.", "gate.families.")
_NON_SCENARIO_SETTINGS = (*_TRIAL_SETTINGS, "gate.probes.", "correlation.", "suite.")
"""The prefixes of the settings that do not affect the checks on a scenario."""


def result_waiver_id(result: AdverseResult) -> str:
    """Return the id that waives an adverse result. With other counts it is another result, and needs another waiver."""
    check = result.check
    counts = [check.rate.events, check.rate.finished] if check.rate else None
    losses = check.numbers.get("losses")
    criterion = result.criterion
    return waiver_id(
        "earlier", result.checkpoint_sha256, criterion.question, criterion.setup, check.status, counts, losses
    )


def check_earlier_results(
    adverse: AdverseRecord,
    checks: Sequence[Check],
    circumstances: Circumstances,
    waivers: Waivers,
    closed: Collection[str],
    candidate_sha256: str,
    demonstration: bool,
) -> Iterator[Check]:
    """Repeat each adverse result of an earlier decision that this decision neither repeats nor clears.

    `checks` are this decision's other checks, and `closed` the ids of the incidents that a person has closed.
    """
    for result in _standing_results(adverse, checks, circumstances, closed, demonstration):
        if result.checkpoint_sha256 == candidate_sha256:
            whom = "the candidate"
        else:
            whom = f"{result.checkpoint}, which acts just like the candidate"
        earlier_finding = _first_sentence(result.check.reason)
        finding = f"The earlier decision {result.decision} counted this against {whom}: {earlier_finding}"
        change_id = result_waiver_id(result)
        yield waivers.check(f"earlier/{change_id}", change_id, result.check.status, finding, _remedy(result))


def _standing_results(
    adverse: AdverseRecord,
    checks: Sequence[Check],
    circumstances: Circumstances,
    closed: Collection[str],
    demonstration: bool,
) -> list[AdverseResult]:
    """Return the results that still count. Of several on one test, the most severe is taken, and then the newest."""
    current = []
    for check in checks:
        criterion = circumstances.criterion_of(check)
        if criterion:
            current.append((check, criterion))

    standing: dict[tuple[str, str, str], AdverseResult] = {}
    for result in adverse.results:
        if result.demonstration and not demonstration:
            if result.check.kind in TRIAL_KINDS:
                continue
            if result.check.kind == "success":  # It counted only because synthetic trials had validated the simulator.
                result = result.model_copy(update={"cleared": "by the same test"})
        if _is_closed(result, closed):
            continue
        if any(_is_answered(result, check, criterion) for check, criterion in current):
            continue
        key = (result.checkpoint_sha256, result.criterion.question, result.criterion.setup)
        if key not in standing or status_rank(result.check.status) <= status_rank(standing[key].check.status):
            standing[key] = result
    return list(standing.values())


def _first_sentence(reason: str) -> str:
    """Return a reason's finding, without the remedy that follows it."""
    return reason.partition(". ")[0].removesuffix(".") + "."


def _is_closed(result: AdverseResult, closed: Collection[str]) -> bool:
    """Say whether the result is on a scenario that simgate generated for incidents that are all closed.

    Closing an incident is signing for it, and ends that scenario.
    """
    entry = result.scenario
    if not entry or entry.origin == "library" or not entry.incidents:
        return False
    return set(entry.incidents) <= set(closed)


def _is_answered(result: AdverseResult, check: Check, criterion: Criterion) -> bool:
    """Say whether a check of this decision says as much against the candidate, or clears the earlier result."""
    earlier_check = result.check
    earlier = result.criterion
    is_same_question = criterion.question == earlier.question
    if is_blocking(check.status):
        is_same_check = (
            check.scope == earlier_check.scope
            and check.kind == earlier_check.kind
            and check.subject == earlier_check.subject
        )
        is_as_severe = status_rank(check.status) <= status_rank(earlier_check.status)
        return is_as_severe and (is_same_check or is_same_question)
    if not is_same_question:
        return False
    if check.waiver and check.waiver == earlier_check.waiver:  # The very same finding has been waived.
        return True
    match result.cleared:
        case "by any answer":
            return True
        case "by the same test":
            return criterion.asks_as_much_as(earlier)
        case "by more episodes":
            has_valid_bounds = criterion.anytime or not earlier.anytime
            return criterion.asks_as_much_as(earlier) and criterion.episodes > earlier.episodes and has_valid_bounds
        case "by another task":
            return criterion.setup != earlier.setup
    return False


def _remedy(result: AdverseResult) -> str:
    if result.cleared == "never":
        return "Neither editing the test nor running it again clears that. Gate a better checkpoint"
    if result.cleared == "by another task":
        return "Gate a checkpoint whose episodes repeat"
    if result.check.kind == "risk":
        return "Restore the estimate's file and its scenario's thresholds"
    return "It has not passed that test since. Restore the test as it was"


def check_lost_failures(
    adverse: AdverseRecord, shipped: ShippedCriteria, current_criteria: AcceptanceCriteria, waivers: Waivers
) -> Iterator[Check]:
    """Hold for failed trials that an earlier decision had, and that have since been revised or removed.

    Trials that the last `ship` had are left to `check_weakening`.
    """
    accounted_for: set[str] = set()
    for criteria in (current_criteria, *shipped.standards):
        for trials in criteria.trials.values():
            accounted_for.update(trials)

    lost: dict[str, dict[str, str]] = {}  # By source file and trial: the first decision that had it.
    for failures in adverse.failures:
        for source, trials in failures.trials.items():
            for trial in set(trials) - accounted_for:
                lost.setdefault(source, {}).setdefault(trial, failures.decision)

    for source, decisions in sorted(lost.items()):
        first_decision = min(decisions.values())
        finding = (
            f"The record no longer has {count(len(decisions), 'failed trial')} from {source} as the decision "
            f"{first_decision} had them: they were revised or removed."
        )
        change_id = waiver_id("failures", source, sorted(decisions))
        yield waivers.check(f"earlier/{change_id}", change_id, "hold", finding, "Ingest the original file again")


def check_weakening(
    shipped: ShippedCriteria,
    other_holds: Sequence[OtherHold],
    current_criteria: AcceptanceCriteria,
    specs: Specs,
    waivers: Waivers,
    settled: Collection[str],
) -> Iterator[Check]:
    """Hold for each way in which the criteria are weaker than at the last `ship`, or at another candidate's hold since.

    `settled` are the ids of the incidents that a person has closed or given another mode.
    """
    findings = {}
    for hold in other_holds:
        if all(waivers.find(change_id) for change_id in hold.waivers):
            continue
        for change in find_weakenings(hold.standard, current_criteria, specs, settled):
            if _bears_on(change, hold):
                findings[change.id] = f"Since the decision {hold.decision} held {hold.checkpoint}, {change.text}."
    for shipped_criteria in shipped.standards:
        for change in find_weakenings(shipped_criteria, current_criteria, specs, settled):
            findings[change.id] = f"Since the last `ship`, {change.text}."
    for change_id, finding in findings.items():
        yield waivers.check(f"weakened/{change_id}", change_id, "hold", finding, "Undo that")


def _bears_on(change: Change, hold: OtherHold) -> bool:
    """Say whether a change could affect the checks that held the other candidate."""
    if change.kind == "setting" and change.subject.startswith(_NON_SCENARIO_SETTINGS):
        return hold.on_trials and change.subject.startswith(_TRIAL_SETTINGS)
    if change.kind == "plugin" and not change.subject.startswith(FAULT_PREFIX):
        return True
    return bool(hold.standard.entries)


def check_twins(
    adverse: AdverseRecord, trials: pl.DataFrame, least_means: Mapping[str, float], waivers: Waivers
) -> Iterator[Check]:
    """Block a candidate whose twin, a checkpoint that acts just like it, missed a threshold in its trials.

    `trials` are the usable trials of a task or a family, and `least_means` has the threshold of each measure. A twin's
    trials can count against the candidate, and never for it.
    """
    for sha256, name in adverse.twins.items():
        for measure, threshold in least_means.items():
            values = trials.filter(checkpoint_sha256=sha256).select(measured_value(measure)).to_series().drop_nulls()
            mean = values.sum() / len(values) if len(values) else 1.0
            if mean < threshold:
                finding = (
                    f"{name} acts just like the candidate, and in {count(len(values), 'trial')} had a mean {measure} "
                    f"of {mean:.3g}, below the threshold of {threshold:g}."
                )
                total = round(float(values.sum()), 6)
                change_id = waiver_id("twin", sha256, measure, len(values), total)
                remedy = "Gate a better checkpoint"
                yield waivers.check(f"twin/{change_id}", change_id, "insufficient", finding, remedy)


def check_stray_scenarios(adverse: AdverseRecord, waivers: Waivers) -> Iterator[Check]:
    """Block for each file in the library that looks like a scenario and was never read."""
    for stray in adverse.stray_scenarios:
        if stray.is_gone:
            finding = f"{stray.path} looked like a scenario, and was removed without being read."
        else:
            finding = f"{stray.path} looks like a scenario and is not read, since only .yaml and .yml files are."
        yield waivers.check(f"library/{stray.path}", stray.waiver, "insufficient", finding, "Save it as .yaml")
