"""Identify what a check asked of a candidate, so that the checks of different decisions can be compared.

A check's name is not enough for that: a scenario can be renamed, and a threshold eased under the same name. So each
check on the candidate's behaviour has a `Criterion`, made from the circumstances of its decision.

Everything that is hashed here is stored, and the ids of waivers rest on it. Neither its order nor its spelling may
change.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from simgate.gate.checks import plugins as plugin_checks
from simgate.gate.checks import risks as risk_checks
from simgate.gate.checks.check import METRIC_CHECK_KINDS, Check
from simgate.gate.criteria import AcceptanceCriteria
from simgate.gate.interim_analyses import may_stop
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.behaviour import FAULT_PREFIX
from simgate.rollout.runtime import Runtime
from simgate.scenarios.hazards import Severity
from simgate.scenarios.suite import Suite, SuiteEntry
from simgate.system.hashing import hash_value
from simgate.workspace.storage import RecordPart

SCENARIO_KINDS = ("success", "violations", "regression", "incident")
"""The kinds of check that judge the outcomes of simulated episodes."""
TRIAL_KINDS = ("trials", "score", "floor")
"""The kinds of check that judge trials on hardware."""

_NO_DEMAND = -1e99
"""The strictness of a demand that a criterion does not make."""


class Criterion(RecordPart):
    """What a check asked, whatever the check is called."""

    question: str
    """A hash of the kind of check, its task, and its scenario's conditions or its stratum."""
    setup: str = ""
    """A hash of all else that decides its result, and that has no stricter or milder direction."""
    demands: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Its thresholds and limits, each with the sign that makes a higher value stricter."""
    episodes: int = 0
    anytime: bool = False
    """Whether its bounds are valid at any stopping time, and so allow for more episodes."""

    def asks_as_much_as(self, earlier: "Criterion") -> bool:
        """Return whether this is the same test as `earlier`, with every demand at least as strict."""
        if self.question != earlier.question or self.setup != earlier.setup:
            return False
        return all(self.demands.get(name, _NO_DEMAND) >= strictness for name, strictness in earlier.demands.items())


@dataclass(frozen=True)
class Circumstances:
    """Everything under which one decision's checks were made."""

    suite: Suite
    criteria: AcceptanceCriteria
    baselines: Mapping[str, Checkpoint]
    """The baseline of each task that has one."""
    runtimes: Mapping[str, Runtime]
    """The runtime of each task."""

    def scenario_of(self, check: Check) -> SuiteEntry | None:
        """Return the scenario that a check judged, or None if it did not judge a single scenario."""
        if check.kind not in (*SCENARIO_KINDS, *METRIC_CHECK_KINDS, risk_checks.KIND):
            return None
        for entry in self.suite.of_task(check.task or ""):
            if entry.scenario.id == check.scenario:
                return entry
        return None

    def criterion_of(self, check: Check) -> Criterion | None:
        """Return what a check asked, or None for a check on something other than the candidate's behaviour."""
        if check.family:
            return self._family_criterion(check)
        task = check.task or ""
        if check.kind in SCENARIO_KINDS and (check.rate or "count" in check.numbers):
            return self._scenario_criterion(check, task)
        if check.kind in METRIC_CHECK_KINDS:
            return self._metric_criterion(check, task)
        if check.kind in TRIAL_KINDS and check.question:
            return self._trial_criterion(check, task)
        if check.kind == "hazard":
            return self._hazard_criterion(check, task)
        if check.kind == risk_checks.KIND:
            return _risk_criterion(check)
        if check.kind == "repeats" and check.subject == "":  # The baseline's check has a subject.
            return Criterion(question=_hash("repeats", task), setup=self.runtimes[task].task_sha256[:16])
        if check.kind == "probe" or (check.kind == "errors" and check.subject == "policy"):
            return Criterion(question=_hash(check.kind, task, check.subject))
        # A bug in a plug-in also gives `insufficient`, so that status says nothing about the candidate.
        if check.kind == plugin_checks.KIND and check.status != "insufficient":
            code_hash = self.criteria.plugins.get(f"check/{check.subject}", "")
            return Criterion(question=_hash(check.kind, task, check.subject), setup=code_hash)
        if check.kind == "training":
            return Criterion(question=_hash("training"))
        return None

    def _scenario_criterion(self, check: Check, task: str) -> Criterion:
        """Describe a check on one scenario, or the overall regression on all scenarios that have thresholds."""
        single_entry = self.scenario_of(check)
        if single_entry:
            entries = [single_entry]
        else:
            entries = [entry for entry in self.suite.of_task(task) if entry.role == "thresholds"]
        conditions = sorted({(entry.scenario.purpose, entry.scenario.conditions) for entry in entries})

        baseline_sha256 = None
        if check.kind in ("regression", "incident") and task in self.baselines:
            baseline_sha256 = self.baselines[task].sha256

        settings = self.criteria.gate
        demands = {"confidence": settings.confidence}
        if check.threshold is not None:
            demands["threshold"] = check.threshold if check.kind == "success" else -check.threshold
        if check.kind in ("violations", "incident"):
            for name, limit in settings.violation_limits.items():
                demands[name] = -limit

        episodes = check.rate.finished + check.rate.errors if check.rate else int(check.numbers["count"])
        # The overall regression is the same question whichever scenarios it spans. Those are part of its setup.
        return Criterion(
            question=_hash(check.kind, task, conditions if single_entry else None),
            setup=_hash(conditions, *self._episode_setup(task, entries, baseline_sha256)),
            demands=demands,
            episodes=episodes,
            anytime=any(may_stop(self.suite, entry) for entry in entries),
        )

    def _metric_criterion(self, check: Check, task: str) -> Criterion:
        entry = self.scenario_of(check)
        assert entry and check.threshold is not None
        conditions = (entry.scenario.purpose, entry.scenario.conditions)
        _, _, metric_name = check.subject.partition("/")
        baseline_sha256 = self.baselines[task].sha256 if check.kind == "metric-regression" else None
        sign = 1 if check.kind == "metric-floor" else -1
        return Criterion(
            question=_hash(check.kind, task, conditions, metric_name),
            setup=_hash(*self._episode_setup(task, [entry], baseline_sha256)),
            demands={"confidence": self.criteria.gate.confidence, "threshold": sign * check.threshold},
            episodes=int(check.numbers["episodes"]),
            anytime=True,
        )

    def _trial_criterion(self, check: Check, subject: str | Sequence[str]) -> Criterion:
        """Describe a check on the trials of a task, or of a family's tasks.

        A task's floor asks the same question as its own bound, and demands less. So a task that is marked critical
        can answer its flag, and a task that joins a family cannot answer its earlier miss.
        """
        assert check.question
        rules = self.criteria.gate.trials
        demands = {
            "confidence": self.criteria.gate.confidence,
            "threshold": check.threshold or 0.0,
            "session_correlation": rules.session_correlation or 0.0,
        }
        if check.kind == "floor":
            # Another cell could dilute the one that raised a flag, and a later start could skip the trials that did.
            demands["cells"] = -check.numbers["cells"]
            demands["screen_start"] = 0 if check.status == "pass" else -check.numbers["screen_start"]
        else:
            demands["cells"] = 0
            demands["screen_start"] = 0
            demands["per_stratum"] = rules.per_stratum
            demands["per_stratum_without_sim"] = rules.per_stratum_without_sim
        return Criterion(
            question=_hash("trials", subject, check.question.measure, check.question.stratum),
            setup=_hash(rules.bounds),
            demands=demands,
        )

    def _family_criterion(self, check: Check) -> Criterion | None:
        """Describe a check on a whole family. The family is identified by its tasks, and not by its name."""
        assert check.family
        if check.kind in TRIAL_KINDS:
            criterion = self._trial_criterion(check, check.members)
            family = self.criteria.gate.families[check.family]
            counts = {"trials": family.trials, "trials_without_sim": family.trials_without_sim}
            return criterion.model_copy(update={"demands": criterion.demands | counts})
        if check.kind == "regression":
            by_task = [self._scenario_criterion(check, task) for task in check.members]
            update = {
                "question": _hash("regression", check.members),
                "setup": _hash(*(criterion.setup for criterion in by_task)),
                "anytime": any(criterion.anytime for criterion in by_task),
            }
            return by_task[0].model_copy(update=update)
        return None

    def _hazard_criterion(self, check: Check, task: str) -> Criterion:
        [hazard] = [hazard for hazard in self.suite.hazards if hazard.id == check.subject]
        demands = {}
        for name, limit in hazard.accept.stated_limits.items():
            demands[name] = limit if name == "success_at_least" else -limit
        demands["severity"] = get_args(Severity).index(hazard.severity)
        return Criterion(question=_hash("hazard", task, hazard.id), demands=demands)

    def _episode_setup(self, task: str, entries: Sequence[SuiteEntry], baseline_sha256: str | None) -> list[object]:
        """Return all that the episodes of these scenarios depend on, beside the scenarios and the candidate."""
        runtime = self.runtimes[task]
        fault_labels = {FAULT_PREFIX + fault.name for entry in entries for fault in entry.scenario.faults}
        setup: list[object] = [
            self.criteria.tasks.get(task),
            runtime.engine,
            runtime.cell_rules.stored(),
            baseline_sha256,
        ]
        for label, code_hash in self.criteria.plugins.items():
            if label in fault_labels or label.startswith("policy_kind/"):
                setup.append(code_hash)
        return setup


def _risk_criterion(check: Check) -> Criterion:
    """Describe a check on an estimate of a rare failure. Only a check on that same estimate can answer it."""
    _, _, estimate_id = check.subject.rpartition("/")
    demands = {}
    if "violations_at_most" in check.numbers:
        demands["violations_at_most"] = -check.numbers["violations_at_most"]
        demands["success_at_least"] = check.numbers["success_at_least"]
    return Criterion(question=_hash(risk_checks.KIND, estimate_id), demands=demands)


def _hash(*parts: object) -> str:
    return hash_value(list(parts))[:16]
