"""Simulated campaigns on a family of tasks, for the real gate code. Each task has one scenario and one stratum."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from campaigns import BASELINE, CANDIDATE, INITIAL_TRIAL_SETTINGS, Case, Truth, as_earlier_decision, draw_outcomes
from scipy import special

from simgate.arrays import Floats
from simgate.gate.allocation import Allocation
from simgate.gate.checks.check import Check, Verdict, verdict_of
from simgate.gate.checks.families import FamilyTrialChecks
from simgate.gate.checks.scenarios import ScenarioChecks, check_overall_regression
from simgate.gate.families import Family, cell_name, families_of
from simgate.gate.history import EarlierDecision, History
from simgate.gate.trial_series import TrialSeries
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineup
from simgate.scenarios.suite import Suite
from simgate.workspace.settings import SUCCESS, GateSettings

MOST_TRIALS = 200
"""The team stops here, whatever the gate still asks for."""
FOLLOW_UP_TRIALS = 4
"""The trials that the team adds to each flagged task before it runs the gate again."""


@dataclass(frozen=True)
class FamilyCase:
    """What is true of a candidate on each task of a family, and how its team runs trials."""

    simulated: tuple[Truth, ...]
    real: tuple[float, ...]
    """The true success of each task on hardware."""
    episode_budget: int | None = 30_000
    """By default it is 600 episodes for each of 50 scenarios, which is the most that they would have without it."""
    validated: bool = False
    """Whether the simulator's level is `gate`."""
    session_size: int = 20
    """This many trials in a row share a session. They are run in blocks of one task."""
    session_correlation: float = 0.0
    """The true correlation between two trials of one session, whatever the settings assume."""
    most_trials: int = MOST_TRIALS
    family_settings: tuple[tuple[str, object], ...] = ()
    """Keys and values that replace the family's defaults."""

    @cached_property
    def settings(self) -> GateSettings:
        family = {"tasks": "*", **dict(self.family_settings)}
        return GateSettings.model_validate({"trials": INITIAL_TRIAL_SETTINGS, "families": {"all": family}})

    @cached_property
    def family(self) -> Family:
        [family] = families_of((f"task-{index:03}" for index in range(len(self.real))), self.settings)
        return family

    @cached_property
    def suite(self) -> Suite:
        """A scenario for each task, whose id is the task's index."""
        suite = Case(scenarios=self.simulated).suite
        entries = [
            entry.model_copy(update={"scenario": entry.scenario.model_copy(update={"task": task})})
            for entry, task in zip(suite.entries, self.family.tasks, strict=True)
        ]
        return suite.model_copy(update={"entries": tuple(entries), "episode_budget": self.episode_budget})

    @cached_property
    def lineups(self) -> list[Lineup]:
        candidate = _doing(CANDIDATE, self.family.tasks)
        baseline = _doing(BASELINE, self.family.tasks)
        return [
            Lineup(candidate=candidate.for_task(task), baseline=baseline.for_task(task), checkpoints=())
            for task in self.family.tasks
        ]


def _doing(checkpoint: Checkpoint, tasks: tuple[str, ...]) -> Checkpoint:
    manifests = tuple(checkpoint.manifest.model_copy(update={"task": task}) for task in tasks)
    return checkpoint.model_copy(update={"manifests": manifests})


class FamilyTotals(NamedTuple):
    """How a number of campaigns ended, and what they all ran together."""

    ships: int
    holds: int
    trials: int
    episodes: int
    """The candidate's episodes. The baseline ran as many."""


def run_family_campaigns(case: FamilyCase, seeds: range) -> FamilyTotals:
    """Run a campaign for each seed."""
    # Cases that differ only in their trials share their episodes, and perfect episodes are the same for every seed.
    in_simulation = FamilyCase(case.simulated, real=(1.0,) * len(case.real), episode_budget=case.episode_budget)
    is_perfect = all(truth == Truth() for truth in case.simulated)
    totals = np.zeros(4, dtype=int)
    for seed in seeds:
        checks, episodes = _judge_scenarios(in_simulation, 0 if is_perfect else seed)
        verdict, trials = _run_trials(case, checks, np.random.default_rng([seed, 1]))
        totals += (verdict == "ship", verdict == "hold", trials, episodes)
    return FamilyTotals(*totals.tolist())


@cache
def _judge_scenarios(case: FamilyCase, seed: int) -> tuple[list[Check], int]:
    """Return one check of each status, which is all that a verdict depends on, and the candidate's episodes."""
    outcomes = draw_outcomes(case.suite, case.lineups, case.settings, case.simulated, np.random.default_rng(seed))
    by_task = [ScenarioChecks(case.suite, outcomes, lineup, case.settings, case.validated) for lineup in case.lineups]
    tests = [scenario_checks.tests for scenario_checks in by_task]
    checks = [check for scenario_checks in by_task for check in scenario_checks]
    checks += check_overall_regression(tests, BASELINE.name)
    by_status = {check.status: check for check in checks}
    return list(by_status.values()), Allocation(case.suite, tests).spent


def _run_trials(case: FamilyCase, scenario_checks: list[Check], rng: np.random.Generator) -> tuple[Verdict, int]:
    """Run trials for as long as the gate asks for more and the team can afford them. Return the verdict and the count.

    The team runs the first stage, and then follows up the flagged tasks or else runs the second stage.
    """
    tasks = case.family.tasks
    rules = case.family.trial_rules(case.settings.trials, len(tasks))
    lab = _Lab(case, rng)
    decisions: list[EarlierDecision] = []
    verdict = verdict_of(scenario_checks)
    wanted = dict.fromkeys(tasks, rules.trials_needed(case.validated)) if verdict == "ship" else {}
    while sum(wanted.values()) and verdict != "hold" and lab.count < case.most_trials:
        lab.run(wanted)
        history = History(decisions=tuple(decisions))
        failed_designs = history.family_designs_not_passed({CANDIDATE.sha256}, tasks, synthetic=False)
        trial_checks = FamilyTrialChecks(case.settings, case.validated, failed_designs, len(tasks), family=case.family)
        checks = trial_checks.checks({SUCCESS: lab.series()})
        verdict = verdict_of([*scenario_checks, *checks])
        decisions.append(as_earlier_decision(verdict, tasks, checks))

        undecided = [check for check in checks if check.status == "insufficient"]
        wanted = {check.task: FOLLOW_UP_TRIALS for check in undecided if check.task}
        if any(check.family for check in undecided):
            second_stage = rules.second_stage_trials(case.validated)
            wanted = {task: max(second_stage - len(lab.outcomes[task]), 0) for task in tasks}
    return verdict, lab.count


class _Lab:
    """Runs trials in blocks of one task, in a random order, and one session after another."""

    def __init__(self, case: FamilyCase, rng: np.random.Generator) -> None:
        self._case = case
        self._rng = rng
        self._rates = dict(zip(case.family.tasks, case.real, strict=True))
        self._session_luck = rng.random(case.most_trials // case.session_size + 1)
        self._sessions: dict[str, list[int]] = {task: [] for task in self._rates}
        self.outcomes: dict[str, list[bool]] = {task: [] for task in self._rates}
        self.count = 0

    def run(self, counts: dict[str, int]) -> None:
        for task in self._rng.permutation(list(counts)):
            block_size = min(counts[task], self._case.most_trials - self.count)
            sessions = (self.count + np.arange(block_size)) // self._case.session_size
            rates = self._rates_in_sessions(self._rates[task], self._session_luck[sessions])
            self.outcomes[task] += (self._rng.random(block_size) < rates).tolist()
            self._sessions[task] += sessions.tolist()
            self.count += block_size

    def series(self) -> dict[str, TrialSeries]:
        return {
            cell_name(task, "nominal"): TrialSeries(
                values=np.array(outcomes, dtype=float),
                fresh=np.ones(len(outcomes), dtype=bool),
                starts=np.full(len(outcomes), -1),
                sessions=np.array(self._sessions[task], dtype=np.intp),
            )
            for task, outcomes in self.outcomes.items()
        }

    def _rates_in_sessions(self, rate: float, luck: Floats) -> Floats:
        """Return a task's rate in sessions with this luck, which is a quantile that all tasks of a session share."""
        if not self._case.session_correlation or rate in (0, 1):
            return np.full(len(luck), rate)
        concentration = 1 / self._case.session_correlation - 1
        rates: Floats = special.betaincinv(rate * concentration, (1 - rate) * concentration, luck)
        return rates
