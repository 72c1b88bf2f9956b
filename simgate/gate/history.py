"""What the gate has to know of the decisions before this one."""

from collections.abc import Collection
from datetime import date
from itertools import takewhile
from typing import Any, ClassVar

from simgate.gate.checks.check import Check, TrialDesign, TrialQuestion, Verdict, with_questions
from simgate.system.text import count, percent
from simgate.workspace.storage import Record, RecordPart


class EarlierDecision(RecordPart):
    id: str
    evidence: str
    """A hash that a rerun on the same day and the same evidence shares."""
    date: date
    sha256: str
    """The candidate's."""
    tasks: tuple[str, ...]
    verdict: Verdict
    demonstration: bool
    recheck: bool = False
    checks: tuple[Check, ...]
    """Those that judged trials, and those on the simulator's level."""


class Attempts(RecordPart):
    """Since the last `ship`, with this one."""

    candidates: int
    reruns: int
    """Further decisions on those candidates."""
    chance: float
    """The most that the chance can be that one of them ships, if each of them misses a threshold."""

    def __str__(self) -> str:
        since = f"Since the last ship: {count(self.candidates, 'candidate')} and {count(self.reruns, 'rerun')}."
        risk = f"If every one missed a threshold, the chance that one ships would be at most {percent(self.chance)}."
        return f"{since} {risk}" if self.candidates > 1 else since


def _with_questions(history: dict[str, Any]) -> dict[str, Any]:
    return history | {"decisions": [with_questions(decision) for decision in history["decisions"]]}


class History(Record):
    format: int = 2
    migrations: ClassVar = {1: _with_questions}

    decisions: tuple[EarlierDecision, ...] = ()
    """The oldest first."""

    def before(self, evidence: str, tasks: Collection[str]) -> "History":
        """Those that share a task, up to any on this very evidence, so that running again gives the same decision."""
        earlier = takewhile(lambda one: one.evidence != evidence, self.decisions)
        return History(decisions=tuple(one for one in earlier if set(one.tasks).intersection(tasks)))

    def attempts(self, sha256: str, demonstration: bool, confidence: float) -> Attempts:
        """A demonstration does not start the count again for real decisions, and a recheck is no part of it."""
        since = takewhile(
            lambda one: one.verdict != "ship" or (one.demonstration and not demonstration),
            (one for one in reversed(self.decisions) if not one.recheck),
        )
        tried = [sha256, *(one.sha256 for one in since)]
        candidates = len(set(tried))
        return Attempts(candidates=candidates, reruns=len(tried) - candidates, chance=1 - confidence**candidates)

    def failed_looks(self, ids: Collection[str], task: str, synthetic: bool) -> dict[TrialQuestion, TrialDesign]:
        """Return the design under which each question was first judged on a candidate's trials, if it did not pass.

        `ids` are the candidate's hash, and any that it had before tasks were added to it.
        """
        firsts = {
            check.question: check
            for decision in reversed(self.decisions)
            if decision.sha256 in ids
            for check in decision.checks
            if check.task == task and check.question and check.design and check.design.synthetic == synthetic
        }
        return {question: check.design for question, check in firsts.items() if check.design and check.status != "pass"}
