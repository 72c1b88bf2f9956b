"""Checks on the estimates of rare failures. An estimate can hold a checkpoint or inform, and never passes one."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from simgate.gate.checks.check import Check, Status, status_rank
from simgate.gate.risks import RareRate, RiskEstimate, RiskEstimates, RiskQuestion, StoredEstimate, setup_hash
from simgate.gate.waivers import Waivers, waiver_id
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.runtime import Runtime
from simgate.scenarios.suite import SuiteEntry
from simgate.system.text import probability_text
from simgate.workspace.settings import GateSettings

KIND = "risk"
"""A check's subject is SCENARIO/ID, or only the id of an estimate that cannot be read."""


@dataclass(frozen=True)
class Excess:
    """A rate that an estimate puts above what its scenario allows."""

    is_of_violations: bool
    rate: RareRate
    allowed: float

    @property
    def is_shown(self) -> bool:
        """Whether its lower bound is above the threshold too."""
        return self.rate.at_least > self.allowed

    def __str__(self) -> str:
        what = "violations" if self.is_of_violations else "episodes that do not succeed"
        allowed = f"where at most {probability_text(self.allowed)} is allowed"
        if self.is_shown:
            return f"the rate of {what} is at least {probability_text(self.rate.at_least)}, {allowed}"
        return f"the rate of {what} is about {probability_text(self.rate.probability or 0.0)}, {allowed}"


def find_excess(estimate: RiskEstimate, entry: SuiteEntry) -> Excess | None:
    """Return the gravest way in which the estimate misses the scenario's thresholds, or None if it misses none."""
    if entry.role != "thresholds":
        return None
    rates = [
        Excess(is_of_violations=True, rate=estimate.violations, allowed=entry.violations_at_most),
        Excess(is_of_violations=False, rate=estimate.unsuccessful, allowed=1 - entry.success_at_least),
    ]
    excesses = [excess for excess in rates if excess.is_shown or (excess.rate.probability or 0.0) > excess.allowed]
    return max(excesses, key=lambda excess: excess.is_shown, default=None)


def check_damaged_estimates(estimates: RiskEstimates, waivers: Waivers) -> Iterator[Check]:
    """Block for each estimate that has been edited or cannot be read, since it may have counted."""
    for stored in estimates.stored:
        if stored.estimate is None:
            finding = f"The risk estimate {stored.path} has been edited, renamed or damaged."
            change_id = waiver_id("damaged_risk", stored.id)
            yield waivers.check(f"{KIND}/{stored.id}", change_id, "insufficient", finding, "Restore the file")


@dataclass(frozen=True)
class RiskChecks:
    """The checks on one task's estimates. Each estimate is judged alone, so a luckier one clears no other."""

    estimates: RiskEstimates
    candidate: Checkpoint
    entries: Sequence[SuiteEntry]
    runtime: Runtime
    settings: GateSettings
    waivers: Waivers
    judges_success: bool
    """Whether a missed threshold on success holds in simulation, and does not only warn."""

    def checks(self) -> Iterator[Check]:
        """Yield a check for each of the task's estimates, against the strictest scenario that it is about."""
        for stored in self.estimates.stored:
            estimate = stored.estimate
            if not estimate or estimate.question.task != self.candidate.task:
                continue
            checks = [self._check(stored, estimate, entry) for entry in self._entries_of(estimate)]
            if checks:
                yield min(checks, key=lambda check: status_rank(check.status))
            else:
                reason = f"The estimate {stored.id} is of {estimate.scenario}, which the suite does not have."
                yield Check(name=f"{KIND}/{estimate.scenario}/{stored.id}", status="info", reason=reason)

    def _entries_of(self, estimate: RiskEstimate) -> list[SuiteEntry]:
        """Return the scenarios that have the estimate's conditions, under any name, or else the one of its name."""
        same_conditions = [entry for entry in self.entries if entry.scenario.conditions == estimate.question.conditions]
        return same_conditions or [entry for entry in self.entries if entry.scenario.id == estimate.scenario]

    def _is_current(self, estimate: RiskEstimate, entry: SuiteEntry) -> bool:
        question = estimate.question
        checkpoint = self.candidate.model_copy(update={"sha256": question.checkpoint_sha256})  # It may be a twin.
        setup = setup_hash(self.runtime, checkpoint, entry.scenario, self.settings.violation_limits)
        return question.conditions == entry.scenario.conditions and question.setup == setup

    def _is_superseded(self, stale: RiskEstimate, entry: SuiteEntry) -> bool:
        """Say whether the same has been estimated since the change, with as many episodes and no errors.

        It needs the same guide, since another may be blind to the failures that the stale one found. An estimate that
        saw failures and then fell back to a wide plain bound replaces nothing.
        """
        for stored in self.estimates.stored:
            other = stored.estimate
            if not other or other.diagnostics.errors or not self._is_current(other, entry):
                continue
            if other.question.checkpoint_sha256 not in (stale.question.checkpoint_sha256, self.candidate.sha256):
                continue  # A twin acts alike in usual episodes, which says little about rare ones.
            if other.question.event != stale.question.event or other.question.metric != stale.question.metric:
                continue
            if other.question.episodes < stale.question.episodes:
                continue
            if other.probability is not None or not other.diagnostics.failures_seen or other.upper < stale.lower:
                return True
        return False

    def _check(self, stored: StoredEstimate, estimate: RiskEstimate, entry: SuiteEntry) -> Check:
        name = f"{KIND}/{entry.scenario.id}/{stored.id}"
        excess = find_excess(estimate, entry)
        status = self._status_of(excess)
        is_of_twin = estimate.question.checkpoint_sha256 != self.candidate.sha256
        whose = f" for {estimate.checkpoint}, which acts just like the candidate," if is_of_twin else ""
        finding = f"In {entry.scenario.id}{whose} {estimate}"
        if excess:
            finding += f", and {excess}"
        remedy = "Gate a better checkpoint"

        is_current = self._is_current(estimate, entry)
        if not is_current and self._is_superseded(estimate, entry):
            status = "info"
            finding += "; that estimate is stale, and a later one has replaced it"
        elif not is_current:
            status = "insufficient" if status == "hold" else "warn"
            finding += "; that estimate is stale, since the scenario, the task, the runtime or a limit has changed"
            remedy = f"Run `simgate risk {entry.scenario.id} {_options_of(estimate.question)}`"
        elif excess and excess.is_shown and status == "warn":
            finding += "; that only warns until real trials have raised the simulator's level to `gate`"

        if status in ("hold", "insufficient"):
            check = self.waivers.check(name, waiver_id("risk", stored.id), status, f"{finding}.", remedy)
        else:
            check = Check(name=name, status=status, reason=f"{finding}.")
        return check.model_copy(update={"numbers": _numbers(entry, excess, is_current)})

    def _status_of(self, excess: Excess | None) -> Status:
        if not excess:
            return "info"
        return "hold" if excess.is_shown and (excess.is_of_violations or self.judges_success) else "warn"


def _options_of(question: RiskQuestion) -> str:
    """Return the options of `simgate risk` that ask the question again."""
    options = ["--violations"] if question.event == "violation" else []
    if question.metric:
        options.append(f"--metric {shlex.quote(question.metric)}")
    return " ".join([*options, f"--episodes {question.episodes}"])


def _numbers(entry: SuiteEntry, excess: Excess | None, is_current: bool) -> dict[str, float]:
    numbers = {"stale": float(not is_current), "of_violations": float(bool(excess and excess.is_of_violations))}
    if entry.role == "thresholds":
        numbers["violations_at_most"] = entry.violations_at_most
        numbers["success_at_least"] = entry.success_at_least
    return numbers
