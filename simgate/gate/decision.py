"""Reach a verdict from the evidence, and record it as a `Decision`."""

import operator
from collections import Counter
from collections.abc import Sequence
from datetime import date
from typing import ClassVar

from pydantic import Field

from simgate.gate.checklist import run_checks
from simgate.gate.checks.check import Check, Verdict, add_trial_questions, status_rank, verdict_of
from simgate.gate.evidence import GateEvidence
from simgate.gate.history import Attempts, EarlierDecision
from simgate.gate.task_findings import TaskFinding, find_for_task
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.runtime import Runtime
from simgate.rollout.table import digest_episodes
from simgate.system.hashing import hash_value
from simgate.workspace.settings import GateSettings
from simgate.workspace.storage import Record

EXIT_STATUSES = {"ship": 0, "hold": 10, "insufficient": 11}
DEMONSTRATION_EXIT_STATUS = 12
"""The exit status of a `ship` that rests on synthetic trials, so that no script takes it for a real one."""


class Decision(Record):
    """The verdict on one candidate, with its checks and the hashes of all that it rests on."""

    format: int = 2
    migrations: ClassVar = {1: add_trial_questions}

    id: str
    """The date, then a hash of the rest of this record."""
    date: date
    verdict: Verdict
    demonstration: bool
    """Whether it rests on synthetic trials."""
    candidate: Checkpoint
    baselines: dict[str, Checkpoint]
    """The baseline of each task that has one."""
    checks: tuple[Check, ...]
    """All checks, the gravest first."""
    findings: dict[str, TaskFinding] = Field(default={}, exclude_if=operator.not_)
    """What is shown for each task. It is empty unless a task is in a family."""
    earned: tuple[str, ...]
    """The conditions of the watched scenarios that gain thresholds from this decision."""
    attempts: Attempts
    evidence: str
    """A hash of the date, the inputs and the settings."""
    settings: GateSettings
    runtimes: dict[str, Runtime]
    """The runtime of each task."""
    digest: str
    """A hash of the episodes' results."""
    inputs: dict[str, str]
    """The hash of each input file, by its path in the workspace."""

    @property
    def exit_status(self) -> int:
        """The status with which a command that reaches this decision exits."""
        if self.demonstration and self.verdict == "ship":
            return DEMONSTRATION_EXIT_STATUS
        return EXIT_STATUSES[self.verdict]

    @property
    def recheck(self) -> bool:
        """Whether the candidate is its own baseline on every task, as the checkpoint in production is."""
        if len(self.baselines) != len(self.candidate.tasks):
            return False
        return all(baseline.sha256 == self.candidate.sha256 for baseline in self.baselines.values())

    @property
    def against(self) -> str:
        """The names of the baselines, joined by commas."""
        return ", ".join(dict.fromkeys(baseline.name for baseline in self.baselines.values()))

    @property
    def engines(self) -> str:
        """The names of the engines, joined by commas."""
        return ", ".join(dict.fromkeys(runtime.engine for runtime in self.runtimes.values()))

    @property
    def held_by(self) -> list[str]:
        """The tasks and families that hold a candidate with several tasks. Those with the most holds come first."""
        if len(self.candidate.tasks) == 1:
            return []
        holds = Counter(check.scope for check in self.checks if check.status == "hold" and check.scope)
        return [name for name, _ in holds.most_common()]

    @property
    def label(self) -> str:
        """The verdict as it is shown anywhere, which says if it is a demonstration."""
        return f"{self.verdict} (demonstration)" if self.demonstration else self.verdict

    def as_earlier(self) -> EarlierDecision:
        """Return what later decisions need to know of this one."""
        return EarlierDecision(
            id=self.id,
            evidence=self.evidence,
            date=self.date,
            sha256=self.candidate.sha256,
            tasks=tuple(self.candidate.tasks),
            verdict=self.verdict,
            demonstration=self.demonstration,
            recheck=self.recheck,
            checks=tuple(check for check in self.checks if check.design or check.kind == "simulator"),
        )


def decide(evidence: GateEvidence, settings: GateSettings) -> Decision:
    """Run every check on the evidence, and return the decision. The same inputs always give the same decision.

    `ship` needs every check of every task to allow it, so its risk needs no correction for the number of tasks.
    """
    candidate = evidence.lineups.candidate
    evidence_hash = hash_value([str(evidence.today), evidence.file_hashes, settings.model_dump(mode="json")])[:32]
    history = evidence.history.before(evidence_hash, candidate.tasks)

    results = run_checks(evidence, history, settings)
    verdict = verdict_of(results.checks)
    demonstration = evidence.is_demonstration
    is_real_ship = verdict == "ship" and not demonstration

    decision = Decision(
        id="",
        date=evidence.today,
        verdict=verdict,
        demonstration=demonstration,
        candidate=candidate,
        baselines=evidence.baselines,
        checks=tuple(sorted(results.checks, key=lambda check: status_rank(check.status))),
        findings=_findings(candidate.tasks, results.checks, settings),
        earned=tuple(results.earned) if is_real_ship else (),
        attempts=history.attempts(candidate.sha256, demonstration, settings.confidence),
        evidence=evidence_hash,
        settings=settings,
        runtimes=dict(evidence.runtimes),
        digest=digest_episodes(evidence.episodes),
        inputs=evidence.file_hashes,
    )
    content_hash = hash_value(decision.model_dump(mode="json"))[:12]
    return decision.model_copy(update={"id": f"{evidence.today}-{content_hash}"})


def _findings(tasks: Sequence[str], checks: Sequence[Check], settings: GateSettings) -> dict[str, TaskFinding]:
    families = {task: settings.family_of(task) for task in tasks}
    if not any(families.values()):
        return {}
    return {task: find_for_task(task, family, checks) for task, family in families.items()}
