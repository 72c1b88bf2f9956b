"""Bad news stays: what counted against a candidate counts again, until a waiver says why not."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from simgate.gate.adverse import (
    TRIAL_KINDS,
    AdverseRecord,
    AdverseResult,
    Circumstances,
    Criterion,
    OtherHold,
    is_blocking,
)
from simgate.gate.checks.check import Check, gravest
from simgate.gate.criteria import AcceptanceCriteria, ShippedCriteria
from simgate.gate.trial_series import measured
from simgate.gate.waivers import Waivers, waiver_id
from simgate.gate.weakening import weakened
from simgate.rollout.behaviour import FAULT
from simgate.scenarios.changes.change import Change
from simgate.system.text import count
from simgate.tasks.registry import Specs
from simgate.workspace.settings import TrialSettings

_OF_TRIALS = "gate.trials."
_BESIDE_SCENARIOS = (_OF_TRIALS, "gate.probes.", "correlation.", "suite.")
"""How the settings begin that do not bear on a scenario's own checks."""


def result_id(result: AdverseResult) -> str:
    """Return the id of its waiver. Other counts are other news, and need a waiver of their own."""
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
    """`checks` are this decision's others, and `closed` the incidents that a person has closed."""
    now = [(check, criterion) for check in checks if (criterion := circumstances.criterion_of(check))]
    standing: dict[tuple[str, str, str], AdverseResult] = {}
    for result in adverse.results:
        if result.demonstration and not demonstration:
            if result.check.kind in TRIAL_KINDS:
                continue
            if result.check.kind == "success":  # It counted only because synthetic trials had validated the simulator.
                result = result.model_copy(update={"cleared": "by the same test"})
        if _is_closed(result, closed) or any(_is_answered(result, check, criterion) for check, criterion in now):
            continue
        key = result.checkpoint_sha256, result.criterion.question, result.criterion.setup
        if key not in standing or gravest(result.check.status) <= gravest(standing[key].check.status):
            standing[key] = result
    for result in standing.values():
        whose = "it" if result.checkpoint_sha256 == candidate_sha256 else f"{result.checkpoint}, which acts as it does"
        finding = f"The decision {result.decision} had this against {whose}: {_first_sentence(result.check.reason)}"
        change = result_id(result)
        yield waivers.check(f"earlier/{change}", change, result.check.status, finding, _remedy(result))


def _first_sentence(reason: str) -> str:
    """Leave out the remedy that the check gave then."""
    return reason.partition(". ")[0].removesuffix(".") + "."


def _is_closed(result: AdverseResult, closed: Collection[str]) -> bool:
    """Closing an incident is signing for it, and ends the scenario that simgate made for it."""
    entry = result.scenario
    return bool(entry and entry.origin != "library" and entry.incidents and set(entry.incidents) <= set(closed))


def _is_answered(result: AdverseResult, check: Check, criterion: Criterion) -> bool:
    """Say whether a check of this decision says as much against the candidate, or clears the earlier result."""
    earlier = result.criterion
    is_same_check = (check.task, check.kind, check.subject) == (
        result.check.task,
        result.check.kind,
        result.check.subject,
    )
    if is_blocking(check.status):
        is_as_grave = gravest(check.status) <= gravest(result.check.status)
        return is_as_grave and (is_same_check or criterion.question == earlier.question)
    if criterion.question != earlier.question:
        return False
    if check.waiver and check.waiver == result.check.waiver:  # The very same finding has been waived.
        return True
    match result.cleared:
        case "by any answer":
            return True
        case "by the same test":
            return criterion.asks_as_much_as(earlier)
        case "by more episodes":
            is_valid_look = criterion.anytime or not earlier.anytime
            return criterion.asks_as_much_as(earlier) and criterion.episodes > earlier.episodes and is_valid_look
        case "by another task":
            return criterion.setup != earlier.setup
    return False


def _remedy(result: AdverseResult) -> str:
    if result.cleared == "never":
        return "No edit and no second look takes that back. Gate a checkpoint that is better"
    if result.cleared == "by another task":
        return "Gate a checkpoint that repeats"
    return "It has not since passed that test. Put the test back as it was"


def check_lost_failures(
    adverse: AdverseRecord, shipped: ShippedCriteria, now: AcceptanceCriteria, waivers: Waivers
) -> Iterator[Check]:
    """Those that the last `ship` had are left to the check on weakenings."""
    covered = {
        trial for standard in (now, *shipped.standards) for trials in standard.trials.values() for trial in trials
    }
    lost: dict[str, dict[str, str]] = {}
    for failures in adverse.failures:
        for source, trials in failures.trials.items():
            for trial in set(trials) - covered:
                lost.setdefault(source, {}).setdefault(trial, failures.decision)
    for source, decisions in sorted(lost.items()):
        finding = (
            f"The record no longer has {count(len(decisions), 'failed trial')} from {source} as the decision "
            f"{min(decisions.values())} had them: they were revised or removed."
        )
        change = waiver_id("failures", source, sorted(decisions))
        yield waivers.check(f"earlier/{change}", change, "hold", finding, "Take the original file in again")


def check_weakening(
    shipped: ShippedCriteria,
    other_holds: Sequence[OtherHold],
    now: AcceptanceCriteria,
    specs: Specs,
    waivers: Waivers,
    settled: Collection[str],
) -> Iterator[Check]:
    """Compare with the last `ship`, and with what has held another candidate since."""
    findings = {}
    for hold in other_holds:
        if not all(map(waivers.of, hold.waivers)):
            for change in weakened(hold.standard, now, specs, settled):
                if _bears_on(change, hold):
                    findings[change.id] = f"Since the decision {hold.decision} held {hold.checkpoint}, {change.text}."
    for old in shipped.standards:
        findings |= {
            change.id: f"Since the last `ship`, {change.text}." for change in weakened(old, now, specs, settled)
        }
    for change_id, finding in findings.items():
        yield waivers.check(f"weakened/{change_id}", change_id, "hold", finding, "Undo that")


def _bears_on(change: Change, hold: OtherHold) -> bool:
    if change.kind == "setting" and change.subject.startswith(_BESIDE_SCENARIOS):
        return hold.on_trials and change.subject.startswith(_OF_TRIALS)
    if change.kind == "plugin" and not change.subject.startswith(FAULT):
        return True
    return bool(hold.standard.entries)


def check_twins(
    adverse: AdverseRecord, trials: pl.DataFrame, rules: TrialSettings, waivers: Waivers
) -> Iterator[Check]:
    """`trials` are the task's usable ones. A twin's can count against the candidate, and never for it."""
    for sha256, name in adverse.twins.items():
        for measure, (threshold, _) in rules.thresholds.items():
            values = trials.filter(checkpoint_sha256=sha256).select(measured(measure)).to_series().drop_nulls()
            mean = values.sum() / len(values) if len(values) else 1.0
            if mean < threshold:
                finding = (
                    f"{name} acts as it does, and in {count(len(values), 'trial')} had a mean {measure} of "
                    f"{mean:.3g}, where it needs {threshold:g}."
                )
                change = waiver_id("twin", sha256, measure, len(values), round(float(values.sum()), 6))
                yield waivers.check(f"twin/{change}", change, "insufficient", finding, "Gate a better checkpoint")


def check_stray_scenarios(adverse: AdverseRecord, waivers: Waivers) -> Iterator[Check]:
    for stray in adverse.stray_scenarios:
        finding = (
            f"{stray.path} looked like a scenario, and was removed without being read."
            if stray.is_gone
            else f"{stray.path} looks like a scenario and is not read, since only .yaml and .yml files are."
        )
        yield waivers.check(f"library/{stray.path}", stray.waiver, "insufficient", finding, "Save it as .yaml")
