"""Simulated campaigns for the real gate code: made-up outcomes at known rates, and a decision every night."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simgate.fleet.records import INCIDENTS
from simgate.gate.checks.check import Check, Verdict, verdict_of
from simgate.gate.checks.scenarios import ScenarioChecks
from simgate.gate.checks.trials import TrialChecks
from simgate.gate.episodes import run_until_decided
from simgate.gate.history import EarlierDecision, History
from simgate.gate.outcomes import OutcomeArrays
from simgate.gate.trial_series import TrialSeries
from simgate.policies.checkpoints import Checkpoint
from simgate.policies.lineup import Lineup
from simgate.policies.manifest import Manifest
from simgate.rollout.runner import EpisodeRequest
from simgate.scenarios.schema import Scenario
from simgate.scenarios.suite import Suite, build_suite
from simgate.tasks.registry import zoo_specs
from simgate.workspace import documents
from simgate.workspace.pipeline.template import template_folder
from simgate.workspace.settings import SUCCESS, GateSettings, Settings, SuiteSettings

TASK = "ur3-pick-place"


def _placeholder_checkpoint(name: str) -> Checkpoint:
    manifest = Manifest(task=TASK, kind="onnx", entry="policy.onnx", observations=("part_pos",))
    return Checkpoint(name=name, folder=name, sha256=name, content_sha256=name, manifests=(manifest,))


CANDIDATE = _placeholder_checkpoint("new")
BASELINE = _placeholder_checkpoint("old")
_INITIAL_SETTINGS = documents.load(template_folder() / "params.yaml", Settings)
INITIAL_TRIAL_SETTINGS = _INITIAL_SETTINGS.gate.trials.model_dump(exclude_defaults=True)
"""The settings under gate.trials, as `simgate init` writes them."""


@dataclass(frozen=True)
class Truth:
    """The true rates in one scenario.

    The candidate and the baseline fail independently, which is the hardest case for the regression check.
    """

    success: float = 1.0
    violations: float = 0.0
    baseline: float | None = None
    """The baseline's success. By default it is the candidate's."""


@dataclass(frozen=True)
class Case:
    """What is true of a candidate, and how its team runs trials."""

    scenarios: tuple[Truth, ...] = (Truth(),)
    strata: tuple[float, ...] = (1.0,) * 4
    """The true success, or the true mean score, in each stratum."""
    trial_settings: tuple[tuple[str, object], ...] = ()
    """Keys and values that replace those under gate.trials."""
    correlation: float = 0.0
    """The correlation between a trial and its simulated pair."""
    nights: int = 20
    trials_per_night: int = 10
    """The new trials in each stratum."""
    raises_count: bool = False
    """Whether the team raises the required count, each night, to all the trials that it has."""
    stale_after_nights: int | None = None
    validated: bool = True
    """Whether the simulator's level is `gate`."""
    session_size: int = 1
    """This many trials in a row, in each stratum, share a session."""
    session_correlation: float = 0.0
    """The true correlation between two trials of one session, whatever the settings assume."""

    @property
    def trials_per_stratum(self) -> int:
        """The trials that each stratum has by the last night."""
        return self.nights * self.trials_per_night

    @cached_property
    def settings(self) -> GateSettings:
        return GateSettings.model_validate({"trials": INITIAL_TRIAL_SETTINGS | dict(self.trial_settings)})

    @cached_property
    def suite(self) -> Suite:
        """A scenario for each of `scenarios`, whose id is its index. Their payloads only make them differ."""
        library = [
            Scenario(id=str(index), task=TASK, faults={"payload": {"mass_kg": 0.1 + index / 1000}})
            for index in range(len(self.scenarios))
        ]
        return build_suite(zoo_specs(), library, INCIDENTS.of(), [TASK], (), SuiteSettings(), _nothing_identified)


def _nothing_identified(task: str, name: str) -> tuple[None, float, float]:
    return None, 0.0, 0.0


class CampaignTotals(NamedTuple):
    """How a number of campaigns ended."""

    ships: int
    """The campaigns that ship on some night."""
    holds: int
    """The campaigns that are held on some night, before any ship."""
    trials: int
    """The trials that they all ran together."""


def run_campaigns(case: Case, seeds: range) -> CampaignTotals:
    """Run a campaign for each seed. A team goes on until it ships, or until the last night."""
    ships = 0
    holds = 0
    trials = 0
    for seed in seeds:
        verdicts = []
        for verdict in nightly_verdicts(case, seed):
            verdicts.append(verdict)
            if verdict == "ship":
                break
        if "ship" in verdicts:
            ships += 1
        if "hold" in verdicts:
            holds += 1
        trials += len(verdicts) * case.trials_per_night * len(case.strata)
    return CampaignTotals(ships, holds, trials)


def nightly_verdicts(case: Case, seed: int) -> Iterator[Verdict]:
    """Yield each night's verdict on one candidate, which has a baseline, as its trials come in."""
    rng = np.random.default_rng(seed)
    scenario_checks = _judge_scenarios(case, rng)
    strata = [
        draw_trials(case, rate, rng, first_session=index * case.trials_per_stratum)
        for index, rate in enumerate(case.strata)
    ]

    settings = case.settings
    decisions: list[EarlierDecision] = []
    for night in range(1, case.nights + 1):
        count = night * case.trials_per_night
        if case.raises_count and count > settings.trials.per_stratum:
            raised = settings.trials.model_copy(update={"per_stratum": count})
            settings = settings.model_copy(update={"trials": raised})

        by_stratum = {str(index): _trials_by_night(case, series, night) for index, series in enumerate(strata)}
        by_measure = dict.fromkeys(settings.trials.thresholds, by_stratum)
        history = History(decisions=tuple(decisions))
        failed_analyses = history.designs_not_passed({CANDIDATE.sha256}, TASK, synthetic=False)
        trial_checks = TrialChecks(settings, case.validated, failed_analyses).checks(by_measure)
        verdict = verdict_of([*scenario_checks, *trial_checks])
        yield verdict
        task_checks = [check.for_task(TASK, show_task=False) for check in trial_checks]
        decisions.append(as_earlier_decision(verdict, [TASK], task_checks))


def _judge_scenarios(case: Case, rng: np.random.Generator) -> list[Check]:
    """Judge the scenarios, and return one check of each status, which is all that a verdict depends on.

    Episodes follow from the candidate's hash, so every night has the same ones.
    """
    lineup = Lineup(candidate=CANDIDATE, baseline=BASELINE, checkpoints=(CANDIDATE, BASELINE))
    outcomes = draw_outcomes(case.suite, [lineup], case.settings, case.scenarios, rng)
    checks = ScenarioChecks(case.suite, outcomes, lineup, case.settings, case.validated)
    by_status = {check.status: check for check in checks}
    return list(by_status.values())


def draw_outcomes(
    suite: Suite, lineups: Sequence[Lineup], settings: GateSettings, truths: Sequence[Truth], rng: np.random.Generator
) -> OutcomeArrays:
    """Draw outcomes at the true rates, for as many episodes as the gate requests. A scenario's id is its index."""
    outcomes: OutcomeArrays = {}

    def run(task: str, requests: list[EpisodeRequest]) -> None:
        for request in requests:
            truth = truths[int(request.scenario.id)]
            success = truth.success
            if request.checkpoint.sha256 == BASELINE.sha256 and truth.baseline is not None:
                success = truth.baseline
            # The first row says which episodes succeed, and the second which have no violation.
            chances = [[success], [1 - truth.violations]]
            new = (rng.random((2, request.count - request.first)) < chances).astype(np.int8)
            key = (request.use, request.checkpoint.sha256, request.scenario.id)
            outcomes[key] = np.hstack([outcomes[key], new]) if request.first else new

    run_until_decided(suite, lineups, settings, run, outcomes, metrics={})
    return outcomes


def draw_trials(case: Case, rate: float, rng: np.random.Generator, first_session: int = 0) -> TrialSeries:
    """Draw all the trials of one stratum, whose true success or mean score is `rate`."""
    count = case.trials_per_stratum
    settings = case.settings.trials
    sessions = np.arange(count) // case.session_size
    session_ids = first_session + sessions
    fresh = np.ones(count, dtype=bool)

    rates = np.full(count, rate)
    if case.session_correlation:
        # Each session has its own rate, from the beta distribution that gives this correlation.
        concentration = 1 / case.session_correlation - 1
        session_rates = rng.beta(rate * concentration, (1 - rate) * concentration, sessions[-1] + 1)
        rates = session_rates[sessions]

    if SUCCESS not in settings.thresholds:
        scores = rng.beta(2 * rates, 2 * (1 - rates)).round(2)
        no_starts = np.full(count, -1)
        return TrialSeries(scores, fresh, no_starts, session_ids)

    # An attempt succeeds if its difficulty is below the rate. Some trials have the difficulty of their simulated pair.
    sim_difficulty = rng.random(count + settings.per_stratum_without_sim + settings.assist_episodes)
    follows_sim = rng.random(count) < case.correlation
    trial_difficulty = np.where(follows_sim, sim_difficulty[:count], rng.random(count))
    successes = (trial_difficulty < rates).astype(np.float64)
    sim_successes = (sim_difficulty < rate).astype(np.float64) if settings.bounds == "sim-assisted" else np.zeros(0)
    starts = np.arange(count)
    return TrialSeries(successes, fresh, starts, session_ids, sim_successes)


def _trials_by_night(case: Case, series: TrialSeries, night: int) -> TrialSeries:
    """Return the trials that have been run by that night, of which the oldest may be stale."""
    count = night * case.trials_per_night
    stale_nights = max(night - case.stale_after_nights, 0) if case.stale_after_nights else 0
    return replace(
        series,
        values=series.values[:count],
        fresh=np.arange(count) >= stale_nights * case.trials_per_night,
        starts=series.starts[:count],
        sessions=series.sessions[:count],
    )


def as_earlier_decision(verdict: Verdict, tasks: Sequence[str], trial_checks: Sequence[Check]) -> EarlierDecision:
    """Return what the next night's decision knows of this one."""
    return EarlierDecision.model_validate(
        {
            "id": "",
            "evidence": "",
            "date": date.min,
            "sha256": CANDIDATE.sha256,
            "tasks": tuple(tasks),
            "verdict": verdict,
            "demonstration": False,
            "checks": tuple(check for check in trial_checks if check.design),
        }
    )
