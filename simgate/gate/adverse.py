"""What counted against a candidate in a recorded decision, and what it takes for that to stop counting."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from simgate.gate.checks import plugins as plugin_checks
from simgate.gate.checks.check import JUDGE_METRICS, Check, Status
from simgate.gate.criteria import AcceptanceCriteria
from simgate.gate.interim_analyses import may_stop
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.behaviour import FAULT
from simgate.rollout.runtime import Runtime
from simgate.scenarios.hazards import Severity
from simgate.scenarios.suite import Suite, SuiteEntry
from simgate.stats import binomial
from simgate.system.hashing import hash_value
from simgate.workspace.storage import Record, RecordPart

SCENARIO_KINDS = ("success", "violations", "regression", "incident")
TRIAL_KINDS = ("trials", "score")

Cleared = Literal["never", "by more episodes", "by the same test", "by any answer", "by another task"]
"""What clears an adverse result, other than a waiver. `by any answer` is for one that was only left open by errors."""


class Criterion(RecordPart):
    """What a check asked, whatever it is called. Its hashes are stored spellings: waivers' ids rest on them."""

    question: str
    """A hash of the kind of check, its task, and its scenario's conditions or its stratum."""
    setup: str = ""
    """A hash of all else that decides its result, and that has no stricter or milder direction."""
    demands: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Its thresholds and limits, each with the sign that makes a higher value stricter."""
    episodes: int = 0
    anytime: bool = False

    def asks_as_much_as(self, earlier: "Criterion") -> bool:
        is_same = (self.question, self.setup) == (earlier.question, earlier.setup)
        return is_same and all(self.demands.get(name, -1e99) >= least for name, least in earlier.demands.items())


class AdverseResult(RecordPart):
    decision: str
    checkpoint: str
    checkpoint_sha256: str
    demonstration: bool
    check: Check
    criterion: Criterion
    cleared: Cleared
    scenario: SuiteEntry | None = None


class FailedTrials(RecordPart):
    """The held-out trials that did not go well, as a decision had them."""

    decision: str
    trials: dict[str, tuple[str, ...]]
    """As a standard has them."""


class OtherHold(RecordPart):
    """Another candidate's `hold` since the last `ship`. Its successors have to face the same."""

    decision: str
    checkpoint: str
    standard: AcceptanceCriteria
    """With only the scenarios that held it."""
    on_trials: bool
    waivers: tuple[str, ...]
    """The ids under which its own adverse results are waived."""


class StrayScenario(RecordPart):
    """A file among the scenarios that looks like one, and is not read."""

    path: str
    waiver: str
    is_gone: bool = False


class AdverseRecord(Record):
    """All that the recorded decisions hold against a candidate."""

    results: tuple[AdverseResult, ...] = ()
    """Its own and its twins', the oldest first."""
    failures: tuple[FailedTrials, ...] = ()
    other_holds: tuple[OtherHold, ...] = ()
    twins: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """By hash: the name of each checkpoint that differs from it in nothing that can change an action."""
    stray_scenarios: tuple[StrayScenario, ...] = ()


@dataclass(frozen=True)
class Circumstances:
    """All that a decision's checks were made under."""

    suite: Suite
    standard: AcceptanceCriteria
    baselines: Mapping[str, Checkpoint]
    runtimes: Mapping[str, Runtime]

    def scenario_of(self, check: Check) -> SuiteEntry | None:
        entries = self.suite.of_task(check.task or "") if check.kind in (*SCENARIO_KINDS, *JUDGE_METRICS) else []
        return next((entry for entry in entries if entry.scenario.id == check.scenario), None)

    def criterion_of(self, check: Check) -> Criterion | None:
        """Return None for a check on something other than the candidate's own behaviour."""
        task = check.task or ""
        if check.kind in SCENARIO_KINDS and (check.rate or "count" in check.numbers):
            return self._scenario_criterion(check, task)
        if check.kind in JUDGE_METRICS:
            return self._metric_criterion(check, task)
        if check.kind in TRIAL_KINDS and check.question:
            return self._trial_criterion(check, task)
        if check.kind == "hazard":
            return self._hazard_criterion(check, task)
        if (check.kind, check.subject) == ("repeats", ""):
            return Criterion(question=_hash("repeats", task), setup=self.runtimes[task].task_sha256[:16])
        if check.kind == "probe" or (check.kind, check.subject) == ("errors", "policy"):
            return Criterion(question=_hash(check.kind, task, check.subject))
        if check.kind == plugin_checks.KIND and check.status != "insufficient":  # That is also what a bug in one gives.
            code = self.standard.plugins.get(f"check/{check.subject}", "")
            return Criterion(question=_hash(check.kind, task, check.subject), setup=code)
        if check.kind == "training":
            return Criterion(question=_hash("training"))
        return None

    def _setup(self, task: str, entries: Sequence[SuiteEntry], baseline: str | None) -> list[object]:
        """Return all that the episodes of these scenarios depend on, beside the scenarios and the candidate."""
        runtime = self.runtimes[task]
        faults = {FAULT + fault.name for entry in entries for fault in entry.scenario.faults}
        plugins = self.standard.plugins.items()
        code = [sha256 for label, sha256 in plugins if label in faults or label.startswith("policy_kind/")]
        return [self.standard.tasks.get(task), runtime.engine, runtime.rules.stored(), baseline, *code]

    def _scenario_criterion(self, check: Check, task: str) -> Criterion:
        entry = self.scenario_of(check)
        entries = [entry] if entry else [entry for entry in self.suite.of_task(task) if entry.role == "thresholds"]
        conditions = sorted({(entry.scenario.purpose, entry.scenario.conditions) for entry in entries})
        gate = self.standard.gate
        is_paired = check.kind in ("regression", "incident")
        baseline = self.baselines[task].sha256 if is_paired and task in self.baselines else None
        demands = {"confidence": gate.confidence}
        if check.threshold is not None:
            demands["threshold"] = check.threshold if check.kind == "success" else -check.threshold
        if check.kind in ("violations", "incident"):
            demands |= {name: -most for name, most in gate.violation_limits.items()}
        episodes = check.rate.finished + check.rate.errors if check.rate else int(check.numbers["count"])
        return Criterion(
            question=_hash(check.kind, task, conditions if entry else None),
            setup=_hash(conditions, *self._setup(task, entries, baseline)),
            demands=demands,
            episodes=episodes,
            anytime=any(may_stop(self.suite, entry) for entry in entries),
        )

    def _metric_criterion(self, check: Check, task: str) -> Criterion:
        entry = self.scenario_of(check)
        assert entry and check.threshold is not None
        conditions = entry.scenario.purpose, entry.scenario.conditions
        baseline = self.baselines[task].sha256 if check.kind == "metric-regression" else None
        sign = 1 if check.kind == "metric-floor" else -1
        return Criterion(
            question=_hash(check.kind, task, conditions, check.subject.partition("/")[2]),
            setup=_hash(*self._setup(task, [entry], baseline)),
            demands={"confidence": self.standard.gate.confidence, "threshold": sign * check.threshold},
            episodes=int(check.numbers["episodes"]),
            anytime=True,
        )

    def _trial_criterion(self, check: Check, task: str) -> Criterion:
        assert check.question
        rules = self.standard.gate.trials
        return Criterion(
            question=_hash("trials", task, check.question.measure, check.question.stratum),
            setup=_hash(rules.bounds),
            demands={
                "confidence": self.standard.gate.confidence,
                "threshold": check.threshold or 0.0,
                "session_correlation": rules.session_correlation or 0.0,
                "per_stratum": rules.per_stratum,
                "per_stratum_without_sim": rules.per_stratum_without_sim,
            },
        )

    def _hazard_criterion(self, check: Check, task: str) -> Criterion:
        [hazard] = (hazard for hazard in self.suite.hazards if hazard.id == check.subject)
        demands = {key: value if key == "success_at_least" else -value for key, value in hazard.accept.stated.items()}
        demands["severity"] = get_args(Severity).index(hazard.severity)
        return Criterion(question=_hash("hazard", task, hazard.id), demands=demands)


def adverse_checks(
    checks: Sequence[Check], circumstances: Circumstances, of_twin: bool
) -> Iterator[tuple[Check, Criterion, Cleared]]:
    """Yield the checks of a decision that counted against its candidate. Evidence that was only missing does not."""
    for check in checks:
        criterion = circumstances.criterion_of(check) if is_blocking(check.status) else None
        cleared = criterion and _how_cleared(check, criterion, circumstances.standard.gate.confidence, of_twin)
        if criterion and cleared:
            yield check, criterion, cleared


def is_blocking(status: Status) -> bool:
    return status in ("hold", "insufficient")


def _how_cleared(check: Check, criterion: Criterion, confidence: float, of_twin: bool) -> Cleared | None:
    """A twin had other seeds and other trials, so a pass of the candidate's own is a second look at the same policy."""
    if check.kind == "hazard":  # Where scenarios cover it, their own checks say the same.
        return None if check.numbers.get("scenarios") else "by the same test"
    if check.status == "hold" or check.kind == "errors":
        return "never"
    if check.kind in JUDGE_METRICS:
        return _how_metric_is_cleared(check, of_twin)
    if check.kind == "repeats":
        return "by another task" if "changed" in check.numbers else None
    if check.kind == "training":
        return "by any answer"
    if check.kind == "probe":
        return "by any answer" if _has_errors(check) else "never"
    if not _went_wrong(check):
        return "by any answer" if _has_errors(check) else None
    if check.kind in TRIAL_KINDS:  # The trials' own test allows no second look.
        return "never" if of_twin and check.design else "by the same test"
    if _has_errors(check):
        return "by the same test"
    if _could_have_passed(check, criterion, confidence) and (of_twin or not criterion.anytime):
        return "never"
    return "by more episodes"


def _how_metric_is_cleared(check: Check, of_twin: bool) -> Cleared:
    """Its bounds allow for more episodes. A range that was too narrow has to change, and the task with it."""
    assert check.threshold is not None
    mean = check.numbers.get("mean", check.threshold)
    is_missed = mean < check.threshold if check.kind == "metric-floor" else mean > check.threshold
    if check.numbers["outside"] and not is_missed:
        return "by any answer"
    if check.numbers["unknown"]:
        return "by the same test"
    return "never" if of_twin else "by more episodes"


def _has_errors(check: Check) -> bool:
    if "worst_losses" in check.numbers:
        return check.numbers["worst_losses"] != check.numbers["losses"]
    return bool(check.rate and check.rate.errors)


def _went_wrong(check: Check) -> bool:
    """Say whether any episode or trial of the check went badly."""
    if "losses" in check.numbers:
        return check.numbers["losses"] > 0
    if check.score:
        return check.score.value is not None and check.score.value < 1
    assert check.rate
    return bool(check.rate.events if check.kind == "violations" else check.rate.finished - check.rate.events)


def _could_have_passed(check: Check, criterion: Criterion, confidence: float) -> bool:
    """A count too small for a flawless run to pass has taken none of the risk of a wrong `ship`."""
    if check.threshold is None:
        return True
    if check.kind == "regression":
        return binomial.paired_loss_bounds(0, 0, criterion.episodes, confidence)[1] <= check.threshold
    least = check.threshold if check.kind == "success" else 1 - check.threshold
    return binomial.lower_bound(criterion.episodes, criterion.episodes, confidence) >= least


def _hash(*parts: object) -> str:
    return hash_value(list(parts))[:16]
