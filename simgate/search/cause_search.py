"""Search the plausible faults for the one under which a checkpoint fails as it did in the field."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import optuna
from scipy.stats import qmc

from simgate.arrays import Floats
from simgate.faults.base import ONSET
from simgate.scenarios.draws import draw_episode
from simgate.scenarios.fault_specs import FaultSpec, parse_faults
from simgate.scenarios.values import Distribution
from simgate.search.candidate_causes import CandidateCause, affordable_causes, merge_faults, rounded_range
from simgate.search.contradictions import LogLimits
from simgate.search.groups import IncidentGroup
from simgate.search.healthy_episodes import healthy_signals
from simgate.search.resemblance import MAX_EXCESS, find_discrepancies
from simgate.search.runner import Faults, SearchRunner
from simgate.search.signature import Signals
from simgate.search.similarity import LogSimilarity, OutcomeSimilarity, SearchEpisode, Similarity
from simgate.system.hashing import derive_seed
from simgate.system.text import count
from simgate.tasks.registry import Task

_MAX_UNSCREENED = 64
"""A longer list of causes is first screened, with one harsh episode for each."""
_SCREENED = 24
"""How many causes go on from the screen."""
_HARSH_SHARE = 0.95
# How many causes go on to the second and third steps. Without logs, half the shortlist and one finalist do.
_SHORTLIST = 12
_FINALISTS = 4
_OPTIMISER_ROUNDS = 2
_MIN_FAILURES = 4
"""How many episodes must fail under a cause before it can be named."""
_MAX_RIVALS = 4
_MAX_LOSS = 2.0
"""The loss of an episode that did not fail as the incidents did, whose distance is infinite."""
_MIN_REGION_WIDTH = 0.12
"""The least width of a narrowed range, as a share of the plausible range."""
_SHARE = optuna.distributions.FloatDistribution(0.0, 1.0 - 1e-9)
"""Every quantity is searched as a quantile of its plausible range."""


@dataclass(frozen=True)
class LeadingCause:
    """The candidate cause to which the evidence points."""

    cause: CandidateCause
    region: FaultSpec
    """Its fault, narrowed to the values under which episodes are most like the incidents."""
    support: Floats
    """Shaped (incidents,): each incident's vote for it, as a share of that incident's highest vote."""
    strangeness: Floats
    """Shaped (incidents,): how unlike its failed episodes each incident is. See `Similarity.strangeness`."""
    rivals: tuple[str, ...]
    """The names of other causes that got at least a third of its vote."""
    episodes: tuple[Signals, ...]
    """If there are logs: the signals of all its episodes, with those most like the logs first."""


@dataclass(frozen=True)
class _Sample:
    """The values at which to run one episode of a candidate cause."""

    cause_index: int
    shares: Mapping[str, float]
    seed_label: str


def everyday_faults(task: Task) -> Faults:
    """Return the small faults of a healthy robot. Every search episode has them, so that none is taken for a cause."""
    return parse_faults(task.causes.everyday, task.spec)


class CauseSearch:
    """Finds the leading cause of a group of incidents in three steps.

    Every candidate cause gets space-filling samples, a shortlist gets more of them, and Optuna's Parzen estimator
    refines the finalists. Causes are referred to by their index in `causes`.
    """

    def __init__(
        self,
        runner: SearchRunner,
        group: IncidentGroup,
        causes: Sequence[CandidateCause],
        measured: Faults,
        log_limits: Sequence[LogLimits],
        on_progress: Callable[[str], None],
    ) -> None:
        """`log_limits` has what each incident's log allows. It votes for no cause that it rules out."""
        self._on_progress = on_progress
        self._is_allowed = np.array([[log.allows(cause.name, cause.spec) for cause in causes] for log in log_limits])
        self._runner = runner
        self._group = group
        self._causes = causes
        self._has_logs = group.has_logs
        self._settings = runner.workspace.settings
        self._background = merge_faults(everyday_faults(group.task), measured)
        similarity_class = LogSimilarity if self._has_logs else OutcomeSimilarity
        self._similarity: Similarity = similarity_class(group, causes)

    def run(self) -> LeadingCause | None:
        """Return the leading cause, or None if no plausible value makes the checkpoint fail as the incidents did."""
        samples = self._settings.expand.samples
        if not self._causes:
            return None
        all_causes = self._screen()
        self._on_progress(f"Trying {count(len(all_causes), 'fault')}, in {samples} episodes each")
        episodes = self._survey(all_causes, samples, round_number=0)
        if not _failures(episodes):  # A fault may fail only now and then, so sample more before giving up.
            episodes += self._survey(all_causes, 2 * samples, round_number=1)
        if not _failures(episodes):
            return None

        shortlist_size = _SHORTLIST if self._has_logs else _SHORTLIST // 2
        shortlist = _most_voted(self._votes(episodes), shortlist_size)
        if not shortlist:
            return None
        self._on_progress(f"Narrowing down the {count(len(shortlist), 'likeliest fault')}")
        episodes = _under(shortlist, episodes) + self._survey(shortlist, 2 * samples, round_number=2)

        votes = self._votes(episodes)
        finalists = _most_voted(votes, _FINALISTS if self._has_logs else 1)
        episodes = self._optimise(_under(finalists, episodes), finalists, 2 * samples)

        failures = {index: _failures(_under([index], episodes)) for index in finalists}
        qualified = [index for index in finalists if len(failures[index]) >= _MIN_FAILURES]
        if not qualified:
            return None
        if self._has_logs:
            votes = self._votes(_under(qualified, episodes))
        mean_votes = votes.mean(axis=0)
        best = max(qualified, key=lambda index: mean_votes[index])
        return LeadingCause(
            cause=self._causes[best],
            region=self._narrow(self._causes[best], failures[best]),
            support=votes[:, best] / np.maximum(votes.max(axis=1), 1e-300),
            strangeness=self._similarity.strangeness(failures[best]),
            rivals=self._rivals(best, mean_votes),
            episodes=self._signals_nearest_first(_under([best], episodes)) if self._has_logs else (),
        )

    def _votes(self, episodes: Sequence[SearchEpisode]) -> Floats:
        """Return each incident's vote for each cause, shaped (incidents, causes)."""
        return np.asarray(self._similarity.votes(episodes) * self._is_allowed)

    def _screen(self) -> list[int]:
        """Return the causes that are worth a survey: all of a short list, and of a long one some that can fail.

        With no logs nothing could tell one joint from another, so single joints are tried only if all else is harmless.
        """
        all_causes = list(range(len(self._causes)))
        if len(all_causes) <= _MAX_UNSCREENED:
            return all_causes
        single_joints = self._group.task.spec.single_joints
        on_one_joint = [index for index in all_causes if self._causes[index].spec.target in single_joints]
        on_more = [index for index in all_causes if index not in on_one_joint]
        episodes = self._run_harshly(all_causes if self._has_logs else on_more)
        if not self._has_logs and not _failures(episodes):
            episodes = self._run_harshly(on_one_joint)

        if self._has_logs:
            return self._most_like_the_log(episodes)
        failing = [episode.cause_index for episode in _failures(episodes)]
        candidates = failing or all_causes  # A fault may fail only now and then.
        chosen = affordable_causes([self._causes[index] for index in candidates], _SCREENED)
        return [index for index in candidates if self._causes[index] in chosen]

    def _most_like_the_log(self, episodes: Sequence[SearchEpisode]) -> list[int]:
        """Return the causes whose one episode is most like the first log, with those that failed alike first.

        One episode may miss the moment at which a fault does harm. So the faults on a signal that is unusual in the
        log go on in any case.
        """
        task = self._group.task
        attempt = self._group.incidents[0].attempt
        assert attempt

        def rank(episode: SearchEpisode) -> tuple[bool, float]:
            signals = episode.signals(next(iter(episode.failed_modes), None))
            excesses = [max(discrepancy.excess, 0.0) for discrepancy in find_discrepancies(attempt, [signals], task)]
            return not episode.failed_modes, float(np.log1p(excesses).sum())

        nearest = [episode.cause_index for episode in sorted(episodes, key=rank)[:_SCREENED]]
        healthy = healthy_signals(self._runner, task, self._background)
        worst = find_discrepancies(attempt, healthy, task)[:1] if healthy else []
        unusual_signals = [discrepancy.signal for discrepancy in worst if discrepancy.excess > MAX_EXCESS]
        suspects = [index for index, cause in enumerate(self._causes) if cause.spec.target in unusual_signals]
        return sorted({*nearest, *suspects})

    def _run_harshly(self, cause_indices: Sequence[int]) -> list[SearchEpisode]:
        """Run each cause once, near its harshest, and with its other quantities in the middle of their ranges."""
        self._on_progress(f"Screening {count(len(cause_indices), 'fault')}")
        samples = []
        for index in cause_indices:
            cause = self._causes[index]
            shares = dict.fromkeys(cause.spec.values, 0.5)
            shares[cause.strength_key] = _HARSH_SHARE if cause.higher_is_harsher else 1 - _HARSH_SHARE
            samples.append(_Sample(index, shares, seed_label="screen"))
        return self._run_samples(samples, guided=False)

    def _signals_nearest_first(self, episodes: Sequence[SearchEpisode]) -> tuple[Signals, ...]:
        nearest_first = [episodes[index] for index in np.argsort(self._losses(episodes), kind="stable")]
        return tuple(episode.signals(mode) for episode in nearest_first for mode in episode.failed_modes or [None])

    def _survey(self, cause_indices: Iterable[int], samples_each: int, round_number: int) -> list[SearchEpisode]:
        """Run each cause at values that are spread evenly over its plausible ranges."""
        samples = []
        for index in cause_indices:
            points = _latin_hypercube(self._causes[index], samples_each, round_number)
            for number, shares in enumerate(points):
                samples.append(_Sample(index, shares, seed_label=f"survey {round_number} {number}"))
        return self._run_samples(samples, guided=False)

    def _optimise(
        self, episodes: list[SearchEpisode], finalists: Sequence[int], samples_each: int
    ) -> list[SearchEpisode]:
        """Return the episodes, and more of each finalist at the values that the optimiser expects to fit best."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        for round_number in range(1, _OPTIMISER_ROUNDS + 1):
            losses = self._losses(episodes)
            samples = []
            for index in finalists:
                space = dict.fromkeys(self._causes[index].spec.values, _SHARE)
                sampler = optuna.samplers.TPESampler(seed=round_number, n_startup_trials=4, n_ei_candidates=6)
                study = optuna.create_study(sampler=sampler)
                study.add_trials(
                    optuna.trial.create_trial(params=dict(episode.shares), distributions=dict(space), value=loss)
                    for episode, loss in zip(episodes, losses, strict=True)
                    if episode.cause_index == index
                )
                for number in range(samples_each):
                    shares = study.ask(dict(space)).params
                    samples.append(_Sample(index, shares, seed_label=f"guided {round_number} {number}"))
            episodes = episodes + self._run_samples(samples, guided=True)
        return episodes

    def _run_samples(self, samples: Sequence[_Sample], guided: bool) -> list[SearchEpisode]:
        """Run one episode for each sample. An episode that ends in an error is left out."""
        sample_draws = []
        for sample in samples:
            cause = self._causes[sample.cause_index]
            seed = derive_seed("expand", "search", cause.name, sample.seed_label)
            faults = merge_faults(self._background, [cause.at(sample.shares)])
            sample_draws.append(draw_episode(faults, seed))
        outcomes = self._runner.run(sample_draws, detail="signals" if self._has_logs else "")

        episodes = []
        for sample, outcome in zip(samples, outcomes, strict=True):
            if outcome:
                failed = tuple(test for test in self._group.mode_tests if test.test(outcome, self._settings.gate))
                episodes.append(SearchEpisode(sample.cause_index, sample.shares, outcome, failed, guided))
        return episodes

    def _losses(self, episodes: Sequence[SearchEpisode]) -> Floats:
        """Return each episode's distance to the nearest incident, since they may have failed in several ways."""
        if not episodes:
            return np.zeros(0)
        return np.minimum(self._similarity.distances(episodes).min(axis=0), _MAX_LOSS)

    def _narrow(self, cause: CandidateCause, failures: Sequence[SearchEpisode]) -> FaultSpec:
        """Narrow each of a cause's ranges to the values of the failed episodes that are most like the incidents."""
        nearest = self._nearest_failures(failures)
        values = {}
        for key, plausible_range in cause.spec.values.items():
            values[key] = _central_range(plausible_range, [episode.shares[key] for episode in nearest])
        if ONSET in values and values[ONSET].bounds[1] == 0:
            del values[ONSET]
        return replace(cause.spec, values=values)

    def _nearest_failures(self, failures: Sequence[SearchEpisode]) -> list[SearchEpisode]:
        """Return the best three quarters. With logs, return each incident's nearest three, and about ten at least."""
        if not self._has_logs:
            best_count = max(len(failures) * 3 // 4, _MIN_FAILURES)
            return [failures[index] for index in np.argsort(self._losses(failures))[:best_count]]
        distances = self._similarity.distances(failures)
        per_incident = max(3, math.ceil(10 / len(distances)))
        nearest = []
        for from_incident in distances:
            for index in np.argsort(from_incident)[:per_incident]:
                if np.isfinite(from_incident[index]):
                    nearest.append(failures[index])
        return nearest

    def _rivals(self, best: int, mean_votes: Floats) -> tuple[str, ...]:
        names: list[str] = []
        for index in np.argsort(-mean_votes):
            name = self._causes[index].name
            if mean_votes[index] >= mean_votes[best] / 3 and name != self._causes[best].name and name not in names:
                names.append(name)
        return tuple(names[:_MAX_RIVALS])


def _under(cause_indices: Sequence[int], episodes: Sequence[SearchEpisode]) -> list[SearchEpisode]:
    """Return the episodes that ran under one of these causes."""
    return [episode for episode in episodes if episode.cause_index in cause_indices]


def _failures(episodes: Sequence[SearchEpisode]) -> list[SearchEpisode]:
    """Return the episodes that failed as one of the incidents did."""
    return [episode for episode in episodes if episode.failed_modes]


def _most_voted(votes: Floats, limit: int) -> list[int]:
    """Return the indices of up to `limit` causes that got any vote, the most voted first."""
    mean_votes = votes.mean(axis=0)
    ranking = np.argsort(-mean_votes, kind="stable")
    return [int(index) for index in ranking[:limit] if mean_votes[index] > 0]


def _latin_hypercube(cause: CandidateCause, size: int, round_number: int) -> list[dict[str, float]]:
    """Return `size` space-filling points, each with a quantile for every quantity of the cause."""
    keys = list(cause.spec.values)
    seed = derive_seed(cause.name, round_number) % 2**32
    points = qmc.LatinHypercube(len(keys), seed=seed).random(size)
    points = np.minimum(points, _SHARE.high)
    return [dict(zip(keys, point, strict=True)) for point in points.tolist()]


def _central_range(plausible_range: Distribution, shares: Sequence[float]) -> Distribution:
    """Return the range of the middle 80% of these quantiles, widened about its centre if it is too narrow."""
    low, high = np.quantile(shares, [0.1, 0.9])
    low = min(low, (low + high - _MIN_REGION_WIDTH) / 2)
    low = min(max(low, 0.0), 1 - _MIN_REGION_WIDTH)
    high = min(max(high, low + _MIN_REGION_WIDTH), _SHARE.high)
    return rounded_range(plausible_range.quantile(low), plausible_range.quantile(high))
