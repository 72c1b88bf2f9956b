"""What the gate has to know of the decisions before this one."""

from collections.abc import Callable, Collection
from datetime import date
from typing import Any, ClassVar

import polars as pl

from simgate.gate.checks.check import Check, TrialDesign, TrialQuestion, Verdict, add_trial_questions
from simgate.system.text import count, percent
from simgate.workspace.storage import Record, RecordPart


class EarlierDecision(RecordPart):
    """The part of a recorded decision that bears on later ones."""

    id: str
    evidence: str
    """A hash that is the same for a rerun on the same day and the same evidence."""
    date: date
    sha256: str
    """The candidate's hash."""
    tasks: tuple[str, ...]
    verdict: Verdict
    demonstration: bool
    recheck: bool = False
    """Whether the candidate was its own baseline."""
    checks: tuple[Check, ...]
    """The checks that judged trials, and those on the simulator's level."""


class Attempts(RecordPart):
    """The decisions since the last `ship`, this one included. Each candidate has its own risk of a wrong `ship`."""

    candidates: int
    reruns: int
    """The number of further decisions on those candidates."""
    chance: float
    """An upper bound on the chance that one of the candidates ships, if each of them misses a threshold."""

    def __str__(self) -> str:
        candidates = count(self.candidates, "candidate")
        reruns = count(self.reruns, "rerun")
        summary = f"Since the last ship: {candidates} and {reruns}."
        risk = f"If every one missed a threshold, the chance that one ships would be at most {percent(self.chance)}."
        return f"{summary} {risk}" if self.candidates > 1 else summary


def _with_questions(stored: dict[str, Any]) -> dict[str, Any]:
    """Migrate format 1, whose checks did not record what they asked of the trials."""
    return stored | {"decisions": [add_trial_questions(decision) for decision in stored["decisions"]]}


class History(Record):
    """A workspace's recorded decisions."""

    format: int = 2
    migrations: ClassVar = {1: _with_questions}

    decisions: tuple[EarlierDecision, ...] = ()
    """The oldest comes first."""

    def before(self, evidence_hash: str, tasks: Collection[str]) -> "History":
        """Return the decisions on any of `tasks` that came before the first one on this very evidence.

        Stopping there makes a rerun on the same evidence give the same decision.
        """
        earlier = []
        for decision in self.decisions:
            if decision.evidence == evidence_hash:
                break
            if set(decision.tasks).intersection(tasks):
                earlier.append(decision)
        return History(decisions=tuple(earlier))

    def attempts(self, sha256: str, demonstration: bool, confidence: float) -> Attempts:
        """Count the attempts since the last `ship`, with a new one on the candidate `sha256`.

        A demonstration that shipped does not restart the count for real decisions. A recheck is no attempt, and does
        not restart the count either.
        """
        attempted = [sha256]
        for decision in reversed(self.decisions):
            if decision.recheck:
                continue
            restarts_count = decision.verdict == "ship" and (demonstration or not decision.demonstration)
            if restarts_count:
                break
            attempted.append(decision.sha256)
        candidates = len(set(attempted))
        return Attempts(candidates=candidates, reruns=len(attempted) - candidates, chance=1 - confidence**candidates)

    def designs_not_passed(
        self, candidate_hashes: Collection[str], task: str, synthetic: bool
    ) -> dict[TrialQuestion, TrialDesign]:
        """Return the design under which each question was first judged on a candidate's trials, if it did not pass.

        `candidate_hashes` has the candidate's hash, and any that it had before tasks were added to it.
        """
        return self._designs_not_passed(candidate_hashes, lambda check: check.task == task, synthetic)

    def family_designs_not_passed(
        self, candidate_hashes: Collection[str], tasks: Collection[str], synthetic: bool
    ) -> dict[TrialQuestion, TrialDesign]:
        """Return the same for a family of these tasks, whatever it was called and whichever have since been added."""

        def is_on_family(check: Check) -> bool:
            return bool(check.members) and set(check.members) <= set(tasks)

        return self._designs_not_passed(candidate_hashes, is_on_family, synthetic)

    def _designs_not_passed(
        self, candidate_hashes: Collection[str], applies: Callable[[Check], bool], synthetic: bool
    ) -> dict[TrialQuestion, TrialDesign]:
        first_checks = {}
        for decision in reversed(self.decisions):  # An older decision overwrites a newer one.
            if decision.sha256 not in candidate_hashes:
                continue
            for check in decision.checks:
                if applies(check) and check.question and check.design and check.design.synthetic == synthetic:
                    first_checks[check.question] = check

        designs = {}
        for question, check in first_checks.items():
            if check.design and check.status != "pass":
                designs[question] = check.design
        return designs


def hashes_in_trials(sha256: str, trials: pl.DataFrame) -> set[str]:
    """Return a checkpoint's hash, and any that its trials were recorded under before tasks were added to it."""
    return {sha256, *trials["recorded_sha256"].drop_nulls()}
