"""Simulated campaigns for the real gate code: made-up outcomes at known rates, and a decision every night."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np

from simgate.fleet.records import INCIDENTS
from simgate.gate.checks.check import Verdict, verdict_of
from simgate.gate.checks.scenarios import ScenarioChecks
from simgate.gate.checks.trials import TrialChecks
from simgate.gate.episodes import settle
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
_MANIFEST = Manifest(task=TASK, kind="onnx", entry="policy.onnx", observations=("part_pos",))
NEW, OLD = (Checkpoint(name=n, folder=n, sha256=n, content_sha256=n, manifests=(_MANIFEST,)) for n in ("new", "old"))
_PARAMS = documents.load(template_folder() / "params.yaml", Settings)
AS_INIT_WRITES = _PARAMS.gate.trials.model_dump(exclude_defaults=True)


@dataclass(frozen=True)
class Truth:
    """In one scenario. The candidate and the baseline fail independently, which is the hardest for a regression."""

    success: float = 1.0
    violations: float = 0.0
    baseline: float | None = None
    """Its success. By default, the candidate's."""


@dataclass(frozen=True)
class Case:
    scenarios: tuple[Truth, ...] = (Truth(),)
    strata: tuple[float, ...] = (1.0,) * 4
    """The true success, or the true mean score, in each."""
    rules: tuple[tuple[str, object], ...] = ()
    """Settings under gate.trials."""
    correlation: float = 0.0
    """Between a trial and its simulated pair."""
    nights: int = 20
    each_night: int = 10
    """New trials in each stratum."""
    raises_count: bool = False
    """The team sets the count to all that it has, each night."""
    forgets_after: int | None = None
    """The nights after which a trial is stale."""
    validated: bool = True
    """Whether the simulator's level is `gate`."""
    session_size: int = 1
    """So many trials in a row, in each stratum, share a session."""
    session_correlation: float = 0.0
    """The true one, whatever the settings assume."""

    @cached_property
    def settings(self) -> GateSettings:
        return GateSettings.model_validate({"trials": AS_INIT_WRITES | dict(self.rules)})

    @cached_property
    def suite(self) -> Suite:
        library = [
            Scenario(id=str(place), task=TASK, faults={"payload": {"mass_kg": 0.1 + place / 1000}})
            for place in range(len(self.scenarios))
        ]
        return build_suite(
            zoo_specs(), library, INCIDENTS.of(), [TASK], (), SuiteSettings(), lambda task, name: (None, 0.0, 0.0)
        )


def episodes(case: Case, lineup: Lineup, rng: np.random.Generator) -> OutcomeArrays:
    """As far as the gate orders them. They follow from the candidate's hash, so every night has the same."""
    outcomes: OutcomeArrays = {}

    def run(orders: list[EpisodeRequest]) -> OutcomeArrays:
        for order in orders:
            truth, key = case.scenarios[int(order.scenario.id)], (order.use, order.checkpoint.sha256, order.scenario.id)
            success = truth.baseline if order.checkpoint is OLD and truth.baseline is not None else truth.success
            new = (rng.random((2, order.count - order.first)) < [[success], [1 - truth.violations]]).astype(np.int8)
            outcomes[key] = np.hstack([outcomes[key], new]) if order.first else new
        return outcomes

    return settle(case.suite, lineup, case.settings, run)


def trials(case: Case, rate: float, rng: np.random.Generator, first_session: int = 0) -> TrialSeries:
    count = case.nights * case.each_night
    rules = case.settings.trials
    sessions = np.arange(count) // case.session_size
    rates = np.full(count, rate)
    if case.session_correlation:
        weight = 1 / case.session_correlation - 1
        rates = rng.beta(rate * weight, (1 - rate) * weight, sessions[-1] + 1)[sessions]
    fresh = np.ones(count, dtype=bool)
    if SUCCESS not in rules.thresholds:
        scores = rng.beta(2 * rates, 2 * (1 - rates)).round(2)
        return TrialSeries(scores, fresh, np.full(count, -1), first_session + sessions)
    chance = rng.random(count + rules.per_stratum_without_sim + rules.assist_episodes)
    paired = np.where(rng.random(count) < case.correlation, chance[:count], rng.random(count))
    simulated = (chance < rate)[: None if rules.bounds == "sim-assisted" else 0].astype(np.float64)
    return TrialSeries(
        (paired < rates).astype(np.float64), fresh, np.arange(count), first_session + sessions, simulated
    )


def nights(case: Case, seed: int) -> Iterator[Verdict]:
    """There is a baseline."""
    rng = np.random.default_rng(seed)
    lineup = Lineup(candidate=NEW, baseline=OLD, checkpoints=(NEW, OLD))
    simulated = ScenarioChecks(case.suite, episodes(case, lineup, rng), lineup, case.settings, case.validated)
    gravest = list({check.status: check for check in simulated}.values())
    most = case.nights * case.each_night
    strata = [trials(case, rate, rng, place * most) for place, rate in enumerate(case.strata)]
    past: list[EarlierDecision] = []
    settings = case.settings
    for night in range(1, case.nights + 1):
        count = night * case.each_night
        stale = max(night - (case.forgets_after or night), 0) * case.each_night
        so_far = {
            str(place): replace(
                series,
                values=series.values[:count],
                fresh=np.arange(count) >= stale,
                starts=series.starts[:count],
                sessions=series.sessions[:count],
            )
            for place, series in enumerate(strata)
        }
        if case.raises_count and count > settings.trials.per_stratum:
            settings = settings.model_copy(update={"trials": settings.trials.model_copy(update={"per_stratum": count})})
        earlier = History(decisions=tuple(past)).failed_looks(NEW.sha256, TASK, synthetic=False)
        tried = dict.fromkeys(settings.trials.thresholds, so_far)
        checks = TrialChecks(settings, case.validated, earlier).checks(tried)
        verdict = verdict_of([*gravest, *checks])
        yield verdict
        judged = tuple(check.on(TASK, named=False) for check in checks if check.design)
        labels = {"id": "", "evidence": "", "date": date.min, "sha256": NEW.sha256, "tasks": (TASK,)}
        past.append(
            EarlierDecision.model_validate(labels | {"verdict": verdict, "demonstration": False, "checks": judged})
        )


def ever(case: Case, seeds: range) -> tuple[int, int, int]:
    """Count the campaigns that ship on some night, and those that are held first. Then sum the trials that they ran.

    A team goes on until it ships, or until the last night.
    """
    ships = holds = trials_run = 0
    for seed in seeds:
        verdicts = []
        for verdict in nights(case, seed):
            verdicts.append(verdict)
            if verdict == "ship":
                break
        ships += "ship" in verdicts
        holds += "hold" in verdicts
        trials_run += len(verdicts) * case.each_night * len(case.strata)
    return ships, holds, trials_run
