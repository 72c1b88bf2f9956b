"""What counted against a candidate in a recorded decision, and what it takes for that to stop counting.

A twin of the candidate is a checkpoint that differs from it in nothing that can change an action. The candidate
inherits its twins' adverse results. docs/bad-news.md has the rules.
"""

import operator
from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import Field

from simgate.gate.checks.check import METRIC_CHECK_KINDS, Check, Status
from simgate.gate.circumstances import TRIAL_KINDS, Circumstances, Criterion
from simgate.gate.criteria import AcceptanceCriteria
from simgate.scenarios.suite import SuiteEntry
from simgate.stats import binomial
from simgate.workspace.storage import Record, RecordPart

Clearance = Literal["never", "by more episodes", "by the same test", "by any answer", "by another task"]
"""What clears an adverse result, other than a waiver.

`by any answer` is for a result that was only left open by errors. `by another task` takes a change to the task.
"""


class AdverseResult(RecordPart):
    """A check that counted against a checkpoint in a recorded decision."""

    decision: str
    """The decision's id."""
    checkpoint: str
    checkpoint_sha256: str
    demonstration: bool
    check: Check
    criterion: Criterion
    cleared: Clearance
    scenario: SuiteEntry | None = None


class FailedTrials(RecordPart):
    """The held-out trials that did not go well, as a decision had them."""

    decision: str
    trials: dict[str, tuple[str, ...]]
    """A hash of each trial, by the file that it came from, as in `AcceptanceCriteria.trials`."""


class OtherHold(RecordPart):
    """Another candidate's `hold` since the last `ship`. Later candidates have to face what held it."""

    decision: str
    checkpoint: str
    standard: AcceptanceCriteria
    """The criteria of that decision, with only the scenarios that held it."""
    on_trials: bool
    """Whether real trials held it."""
    waivers: tuple[str, ...]
    """The ids under which that candidate's adverse results can be waived."""


class StrayScenario(RecordPart):
    """A file among the scenarios that looks like one, and is not read."""

    path: str
    waiver: str
    is_gone: bool = False


class AdverseRecord(Record):
    """Everything in the recorded decisions that counts against a candidate."""

    results: tuple[AdverseResult, ...] = ()
    """The results of the candidate and of its twins, the oldest first."""
    failures: tuple[FailedTrials, ...] = ()
    other_holds: tuple[OtherHold, ...] = ()
    twins: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The name of each twin, by its hash."""
    replaced_tasks: tuple[str, ...] = Field(default=(), exclude_if=operator.not_)
    """The tasks of a twin that the candidate may do under other names."""
    stray_scenarios: tuple[StrayScenario, ...] = ()


def adverse_checks(
    checks: Sequence[Check], circumstances: Circumstances, of_twin: bool
) -> Iterator[tuple[Check, Criterion, Clearance]]:
    """Yield each check of a decision that counted against its candidate, with what it asked and what clears it.

    Evidence that was only missing does not count. `of_twin` says that the decision was on a twin of today's candidate.
    """
    for check in checks:
        if not is_blocking(check.status):
            continue
        criterion = circumstances.criterion_of(check)
        if not criterion:
            continue
        clearance = _clearance(check, criterion, circumstances.criteria.gate.confidence, of_twin)
        if clearance:
            yield check, criterion, clearance


def is_blocking(status: Status) -> bool:
    """Return whether a check with this status rules out `ship`."""
    return status in ("hold", "insufficient")


def _clearance(check: Check, criterion: Criterion, confidence: float, of_twin: bool) -> Clearance | None:
    """Return what clears a blocking check, or None if it leaves no adverse result behind.

    A twin had other seeds and other trials, so a pass by the candidate would be a second chance for the same policy.
    """
    if check.kind == "hazard":
        # Where scenarios cover the hazard, the checks on those scenarios say the same.
        return None if check.numbers.get("scenarios") else "by the same test"
    if check.status == "hold" or check.kind == "errors":
        return "never"

    # From here on, the check was `insufficient`.
    if check.kind in METRIC_CHECK_KINDS:
        return _metric_clearance(check, of_twin)
    if check.kind == "repeats":
        return "by another task" if "changed" in check.numbers else None
    if check.kind == "risk":
        return "by the same test"  # It was stale or damaged, and has to be replaced or restored.
    if check.kind == "training":
        return "by any answer"
    if check.kind == "probe":
        return "by any answer" if _has_errors(check) else "never"
    if not _has_bad_outcome(check):
        return "by any answer" if _has_errors(check) else None
    if check.kind in TRIAL_KINDS:
        # The test of the trials itself gives a checkpoint no second chance.
        return "never" if of_twin and check.design else "by the same test"
    if _has_errors(check):
        return "by the same test"
    if _could_have_passed(check, criterion, confidence) and (of_twin or not criterion.anytime):
        return "never"
    return "by more episodes"


def _metric_clearance(check: Check, of_twin: bool) -> Clearance:
    """Return what clears an `insufficient` check on a metric, whose bounds always allow for more episodes."""
    assert check.threshold is not None
    mean = check.numbers.get("mean", check.threshold)
    misses_threshold = mean < check.threshold if check.kind == "metric-floor" else mean > check.threshold
    if check.numbers["outside"] and not misses_threshold:
        return "by any answer"  # A range that was too narrow has to change, and the task with it.
    if check.numbers["unknown"]:
        return "by the same test"
    return "never" if of_twin else "by more episodes"


def _has_errors(check: Check) -> bool:
    """Return whether any episode of the check ended in an error. In pairs, it counts only if it may hide a loss."""
    if "worst_losses" in check.numbers:
        return check.numbers["worst_losses"] != check.numbers["losses"]
    return bool(check.rate and check.rate.errors)


def _has_bad_outcome(check: Check) -> bool:
    """Return whether any episode or trial of the check went badly."""
    if "losses" in check.numbers:
        return check.numbers["losses"] > 0
    if check.score:
        return check.score.value is not None and check.score.value < 1
    assert check.rate
    if check.kind == "violations":
        return check.rate.events != 0
    return check.rate.events != check.rate.finished


def _could_have_passed(check: Check, criterion: Criterion, confidence: float) -> bool:
    """Return whether a flawless run would have passed. A count too small for that took no risk of a wrong `ship`."""
    if check.threshold is None:
        return True
    episodes = criterion.episodes
    if check.kind == "regression":
        _, upper_loss = binomial.paired_loss_bounds(0, 0, episodes, confidence)
        return upper_loss <= check.threshold
    needed_rate = check.threshold if check.kind == "success" else 1 - check.threshold
    return binomial.lower_bound(episodes, episodes, confidence) >= needed_rate
