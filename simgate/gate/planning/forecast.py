"""Forecast how many more trials the candidate needs, and how they are likely to end.

The forecast draws possible futures of the trials, and the gate's own tests judge each one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from simgate.arrays import Floats
from simgate.gate.checks.trials import TrialChecks
from simgate.gate.trial_series import SeriesByMeasure, TrialSeries
from simgate.workspace.settings import SUCCESS
from simgate.workspace.storage import RecordPart

FUTURES = 400
"""The number of futures that a forecast draws."""
GOOD_CHANCE = 0.9
"""A number of trials is enough if it settles the verdict with this chance."""
DEFAULT_SESSIONS = 10

# The simulator's rate enters the prior as if it came from this many trials: at the level `gate`, and below it.
_TRUSTED_SIM_TRIALS = 10
_UNTRUSTED_SIM_TRIALS = 2
_JEFFREYS_PRIOR = 0.5


class PassChance(RecordPart):
    """The chances that the checks on trials pass or hold, once each stratum has `per_stratum` trials."""

    per_stratum: int
    passes: float
    holds: float

    @property
    def settles(self) -> float:
        """The chance that the trials decide either way."""
        return self.passes + self.holds


@dataclass(frozen=True)
class Forecast:
    """A forecast of the checks on one task's trials, given the trials so far."""

    checks: TrialChecks
    series: SeriesByMeasure
    """The candidate's trials so far, by measure and stratum."""
    sim_success: Mapping[str, float]
    """The candidate's success rate in the simulator, by stratum."""
    assumed_rate: float | None = None
    """A true rate or mean that the user takes for granted, in place of what the evidence suggests."""
    sessions: int = DEFAULT_SESSIONS
    """The number of sessions over which the coming trials are spread."""
    seed: int = 0
    """Each task needs its own, or their forecasts would all err one way, and their product many times as far."""

    def missing_starts(self, per_stratum: int) -> dict[str, list[int]]:
        """Return the indices of the starts that are still to be run, by stratum."""
        is_sim_assisted = self.checks.settings.trials.bounds == "sim-assisted"
        strata = next(iter(self.series.values()))  # Every measure has the same strata.
        missing = {}
        for stratum in strata:
            by_measure = [by_stratum[stratum] for by_stratum in self.series.values()]
            used = {start for trials in by_measure for start in trials.starts[trials.fresh].tolist()}
            unused = [start for start in range(per_stratum + len(used)) if start not in used]
            if is_sim_assisted and any(len(trials.simulated_success) for trials in by_measure):
                missing[stratum] = [start for start in unused if start < per_stratum]  # Only the first starts count.
            else:
                fresh_trials = min(int(trials.fresh.sum()) for trials in by_measure)
                missing[stratum] = unused[: max(per_stratum - fresh_trials, 0)]
        return missing

    def chance(self, per_stratum: int) -> PassChance:
        """Estimate how the checks end once each stratum has `per_stratum` trials."""
        checks = self._checks_at(per_stratum)
        goals = list(checks.goals(self.series))
        missing = self.missing_starts(per_stratum)
        futures = FUTURES if any(missing.values()) else 1
        rng = np.random.default_rng(self.seed)
        passes = 0
        holds = 0
        for _ in range(futures):
            future = self._draw_future(missing, rng)
            findings = {checks.test(future, goal).finding for goal in goals}
            if "miss" in findings:
                holds += 1
            elif findings == {"pass"}:
                passes += 1
        return PassChance(per_stratum=per_stratum, passes=passes / futures, holds=holds / futures)

    def find_sufficient_count(self, min_per_stratum: int, max_per_stratum: int) -> PassChance:
        """Raise the count until it is likely to settle the verdict or reaches its maximum, and return its chances."""
        chance = self.chance(min_per_stratum)
        while chance.settles < GOOD_CHANCE and chance.per_stratum < max_per_stratum:
            larger = 10 * (chance.per_stratum * 13 // 100 + 1)  # The next multiple of ten above 1.3 times the count.
            chance = self.chance(min(max_per_stratum, larger))
        return chance

    def _checks_at(self, per_stratum: int) -> TrialChecks:
        """Return the checks to judge by. Under fixed bounds, a count that the design lacks takes its place."""
        checks = self.checks
        rules = checks.settings.trials
        design_counts = (rules.trials_needed(checks.trusted), rules.second_stage_trials(checks.trusted))
        if rules.bounds == "anytime" or per_stratum in design_counts:
            return checks
        rules = rules.model_copy(update={"per_stratum": per_stratum, "per_stratum_without_sim": per_stratum})
        return replace(checks, settings=checks.settings.model_copy(update={"trials": rules}))

    def _draw_future(self, missing: Mapping[str, list[int]], rng: np.random.Generator) -> SeriesByMeasure:
        """Return the trials so far, followed by a random trial for each missing start."""
        future: dict[str, dict[str, TrialSeries]] = {}
        for measure, by_stratum in self.series.items():
            future[measure] = {}
            for stratum_index, (stratum, trials) in enumerate(by_stratum.items()):
                starts = missing[stratum]
                values = self._draw_values(trials, stratum, measure, starts, rng)
                # Trials take the sessions in turn, and each stratum begins where the one before would have ended.
                turns = stratum_index * len(starts) + np.arange(len(starts))
                sessions = -1 - turns % self.sessions  # The sessions on record have positive numbers.
                future[measure][stratum] = replace(
                    trials,
                    values=np.concatenate([trials.values, values]),
                    fresh=np.concatenate([trials.fresh, np.ones(len(starts), dtype=bool)]),
                    starts=np.concatenate([trials.starts, np.array(starts, dtype=np.intp)]),
                    sessions=np.concatenate([trials.sessions, sessions]),
                )
        return future

    def _draw_values(
        self, trials: TrialSeries, stratum: str, measure: str, starts: list[int], rng: np.random.Generator
    ) -> Floats:
        """Draw a true value that fits what is known, and then a trial for each start from that."""
        observed = trials.values[trials.fresh]
        if self.assumed_rate is not None:
            rates = np.full(len(starts), self.assumed_rate)
        elif measure != SUCCESS and len(observed):
            # The Bayesian bootstrap, with some weight on either end of the scale.
            probabilities = rng.dirichlet([*np.ones(len(observed)), _JEFFREYS_PRIOR, _JEFFREYS_PRIOR])
            scores: Floats = rng.choice([*observed, 0.0, 1.0], len(starts), p=probabilities)
            return scores
        else:
            sim_rate = self.sim_success.get(stratum) if measure == SUCCESS else None
            rates = _draw_rates(trials, starts, beta_prior(sim_rate, self.checks.trusted), rng)
        return (rng.random(len(starts)) < rates).astype(np.float64)


def beta_prior(sim_rate: float | None, trusted: bool) -> Floats:
    """Return the parameters of a beta prior: Jeffreys' prior, plus the simulator's rate if there is one."""
    if sim_rate is None:
        return np.full(2, _JEFFREYS_PRIOR)
    sim_trials = _TRUSTED_SIM_TRIALS if trusted else _UNTRUSTED_SIM_TRIALS
    prior: Floats = _JEFFREYS_PRIOR + sim_trials * np.array([sim_rate, 1 - sim_rate])
    return prior


def _draw_rates(trials: TrialSeries, starts: list[int], prior: Floats, rng: np.random.Generator) -> Floats:
    """Draw the chance of success from each start.

    If trials are paired with episodes, the starts that fail in the simulator get one rate and those that succeed
    another. So the simulator is taken to predict single trials only as well as it has so far.
    """
    rates = np.full(len(starts), _draw_from_posterior(prior, trials.values[trials.fresh], rng))
    is_paired = trials.fresh & (trials.starts >= 0)
    if len(trials.simulated_success) and is_paired.any():
        past_predictions = trials.simulated_success[trials.starts[is_paired]]
        coming_predictions = trials.simulated_success[starts]
        for prediction in (0.0, 1.0):
            observed = trials.values[is_paired][past_predictions == prediction]
            rates[coming_predictions == prediction] = _draw_from_posterior(prior, observed, rng)
    return rates


def _draw_from_posterior(prior: Floats, observed: Floats, rng: np.random.Generator) -> float:
    successes = observed.sum()
    alpha, beta = prior + np.array([successes, len(observed) - successes])
    return float(rng.beta(alpha, beta))
