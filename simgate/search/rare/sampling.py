"""Spend a budget of episodes on the probability of a rare failure, by adaptive importance sampling.

An episode is a point of a standard normal space and a fresh seed. The rounds are:

1. Plain episodes, which show whether the failure is rare at all, and give the only bound that needs no assumption.
2. Some of those again on other seeds, which shows how much the point decides.
3. Points from a much wider distribution, which find each way to fail whatever the guide says.
4. Points from mixtures that are fitted to the failures and the near misses so far (the cross-entropy method). Before
   each, a few of the failures that the guide gave no warning of are reduced to the mildest points that still fail.
5. Points from the last such mixture, screened by a model of the failures. Neither changes any more, and only these
   episodes count, so their estimate has no bias.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.search.rare.reduction import MOST_TRIALS, lie_beyond, reduce_failures
from simgate.stats import binomial, importance, mixtures, screening
from simgate.stats.directions import eventful_tails, steepest_directions
from simgate.stats.mixtures import Mixture

CONFIDENCE = 0.95
"""That of the two-sided interval."""
LEAST_BUDGET = 500
"""Fewer episodes are too few to learn from, and are all sampled plainly."""
ADVISED_BUDGET = 2000
"""With fewer episodes, a way to fail that the guide does not lead to is often missed."""
LEAST_EFFECTIVE_FAILURES = 4
SEED_DECIDES_ABOVE = 0.5

_ONE_SIDED = (1 + CONFIDENCE) / 2
_DISAGREEMENT_CONFIDENCE = 0.999
_PLAIN_SHARE = 0.15
_RESEEDED_SHARE = 0.025
_WIDE_SHARE = 0.2
_LEAST_WIDE_EPISODES = 150
_ROUND_SHARE = 0.075
_REDUCTION_SHARE = 0.1
_LARGEST_LEARNING_BUDGET = 10_000
"""The shares above, but for the plain one, are of at most this many episodes."""
_LEAST_ROUNDS = 3
_MOST_ROUNDS = 5
_LEAST_WEIGHTED_SHARE = 0.3
"""A proposal that works gets no further round which would leave less than this share of the budget."""
_REDUCTIONS_PER_ROUND = 3
_COMMON_RATE = 0.05
_WIDE_DEVIATIONS = (2.0, 3.0)
_TAIL_START = 3.0
_FIRST_TAIL_SHARE = 0.03
"""The near misses are at first the nearest 3% of the scenario's episodes, and a tenth of that in each later round."""
_LEAST_NEAR_MISSES = 20
_NEAREST_MISSES = 30
_FAILURES_TO_TRUST = 20
"""With fewer failures than this, more of a proposal goes to the near misses."""
_SETTLED_FAILURE_SHARE = 0.1
"""Learning may stop once this share of a round's episodes fail."""
_SUDDEN_ABOVE_WEIGHT = 0.1
"""A failure is sudden if near misses are less than ten times as dense there as the scenario's own episodes."""
_OUTRANKING_PASSES = 5
"""It is also sudden if this many episodes passed with a higher guide."""
_GUIDE_IS_NOISE_ABOVE = 0.8


@dataclass(frozen=True)
class Results:
    """How some episodes went. Each array is (episodes,)."""

    failed: Bools
    errors: Bools
    """An episode that ended in an error has neither failed nor passed."""
    guide: Floats
    """Any number that rises as an episode nears failure, or NaN. Only its order matters."""

    @property
    def may_have_failed(self) -> Bools:
        """The failures and the errors. Both are sought out, since the interval's upper end counts both."""
        return self.failed | self.errors


RunPoints = Callable[[Floats], Results]
"""Runs an episode at each point, (episodes, dimensions), each on a seed that it has not used before."""


@dataclass(frozen=True)
class Sample:
    """Episodes from which a rate can be estimated."""

    indices: Ints
    """Their places among all the episodes, in the order in which they were run."""
    weights: Floats | None = None
    """None for plain episodes."""
    unseen_failure_weight: float = 0.0
    """The weight that one more failure might have had, which the upper bound allows for."""

    def rate(self, events: Bools) -> float | None:
        """Estimate the rate of an event, from a flag for each episode that was run. It is None if none was seen."""
        is_event = events[self.indices]
        if not is_event.any():
            return None
        return min(float(np.mean(is_event if self.weights is None else is_event * self.weights)), 1.0)

    def lower_bound(self, events: Bools, confidence: float = _ONE_SIDED) -> float:
        is_event = events[self.indices]
        if self.weights is None:
            return binomial.lower_bound(int(is_event.sum()), len(is_event), confidence)
        return min(importance.lower_bound(self.weights[is_event], len(is_event), confidence), 1.0)

    def upper_bound(self, events: Bools) -> float:
        is_event = events[self.indices]
        if self.weights is None:
            return binomial.upper_bound(int(is_event.sum()), len(is_event), _ONE_SIDED)
        heaviest = self.weights[is_event].max(initial=self.unseen_failure_weight)
        return importance.upper_bound(self.weights[is_event], len(is_event), _ONE_SIDED, heaviest)


@dataclass(frozen=True)
class Sampled:
    """What a budget of episodes has shown."""

    results: Results
    """Of every episode that was run."""
    plain: Sample
    weighted: Sample | None
    """The last round, if it was run. It counts only if there is no `fallback`."""
    fallback: str | None
    """Why the estimate is from plain episodes alone, as a sentence."""
    seed_share: float | None
    """The share of the guide's variation that comes from the seed, or None if that was not measured."""
    sudden_share: float = 0.0
    """The share of the weighted estimate that is from failures of which the guide gave no warning."""

    @property
    def counted(self) -> Sample:
        """The episodes that the estimate is from."""
        return self.plain if self.fallback or not self.weighted else self.weighted

    @property
    def seed_decides(self) -> bool:
        """Whether the seed, which cannot be steered, does more than the point to bring an episode near to failing."""
        return self.seed_share is not None and self.seed_share > SEED_DECIDES_ABOVE

    @property
    def probability(self) -> float | None:
        return self.counted.rate(self.results.failed)

    @property
    def lower(self) -> float:
        """The interval's lower end, for which no error counts as a failure."""
        return self.counted.lower_bound(self.results.failed)

    @property
    def upper(self) -> float:
        """The interval's upper end, for which each error counts as a failure."""
        may_have_failed = self.results.may_have_failed
        upper = self.counted.upper_bound(may_have_failed)
        if self.seed_decides:
            return max(upper, self.plain.upper_bound(may_have_failed))
        return upper


def sample_failures(run: RunPoints, dimensions: int, budget: int, rng: np.random.Generator) -> Sampled:
    """Run exactly `budget` episodes, weighted toward failure where that works and plainly where it does not."""
    return _Sampler(run, dimensions, budget, rng).spend()


@dataclass(frozen=True)
class _Round:
    proposal: Mixture
    points: Floats
    results: Results


@dataclass(frozen=True)
class _Fit:
    """Mixtures that are fitted to the learning rounds so far."""

    failures_and_near_misses: Mixture
    near_misses: Mixture


@dataclass
class _Sampler:
    run: RunPoints
    dimensions: int
    budget: int
    rng: np.random.Generator
    _all_results: list[Results] = field(default_factory=list)
    _learning_rounds: list[_Round] = field(default_factory=list)
    _plain_indices: list[int] = field(default_factory=list)
    _seed_share: float | None = None
    _tails: Mixture = ()
    """A normal in each tail of a single value in which the wide round failed often."""
    _mildest_failures: list[Floats] = field(default_factory=list)
    _reduction_episodes: int = 0

    def spend(self) -> Sampled:
        if not self.dimensions:
            return self._finish_plainly(
                "The scenario draws no value, so only the seed varies, which cannot be steered."
            )
        if self.budget < LEAST_BUDGET:
            return self._finish_plainly(f"Importance sampling needs at least {LEAST_BUDGET} episodes to learn from.")

        plain = self._run_plain(round(_PLAIN_SHARE * self.budget))
        self._learning_rounds.append(plain)
        if plain.results.may_have_failed.mean() >= _COMMON_RATE:
            return self._finish_plainly("The failure is not rare.")
        self._measure_seed_share(plain)

        wide = self._learn_from(self._wide, max(self._learning_count(_WIDE_SHARE), _LEAST_WIDE_EPISODES))
        if not self._has_guide and wide.results.may_have_failed.mean() <= plain.results.may_have_failed.mean():
            return self._finish_plainly("The drawn values change neither the guide nor how often episodes fail.")

        tails = eventful_tails(wide.points, wide.results.may_have_failed, _TAIL_START)
        self._tails = _normals_at(tails)

        for number in range(_MOST_ROUNDS):
            fit = self._fit(number, failure_share=0.5)
            self._reduce_sudden_failures(fit.near_misses)
            last_round = self._learn_from(self._proposal(fit), self._learning_count(_ROUND_SHARE))
            if number + 1 >= _LEAST_ROUNDS and self._has_learned_enough(last_round):
                break
        if not self._beats_plain_sampling(last_round):
            return self._finish_plainly("No way was found to draw failures more efficiently than the scenario does.")
        return self._finish_weighted(self._fit(number + 1, failure_share=0.8))

    @property
    def _spent(self) -> int:
        return sum(len(results.failed) for results in self._all_results)

    @property
    def _has_guide(self) -> bool:
        """Whether the guide varies, and does so with the point."""
        return self._seed_share is not None and self._seed_share < _GUIDE_IS_NOISE_ABOVE

    @property
    def _nominal(self) -> Mixture:
        return mixtures.isotropic(np.zeros(self.dimensions))

    @property
    def _wide(self) -> Mixture:
        origin = np.zeros(self.dimensions)
        return mixtures.blend([(1.0, mixtures.isotropic(origin, deviation)) for deviation in _WIDE_DEVIATIONS])

    def _learning_count(self, share: float) -> int:
        return round(share * min(self.budget, _LARGEST_LEARNING_BUDGET))

    def _run_points(self, points: Floats) -> Results:
        results = self.run(points)
        self._all_results.append(results)
        return results

    def _run_round(self, proposal: Mixture, count: int) -> _Round:
        points = mixtures.sample(proposal, count, self.rng)
        return _Round(proposal, points, self._run_points(points))

    def _run_plain(self, count: int) -> _Round:
        self._plain_indices += range(self._spent, self._spent + count)
        return self._run_round(self._nominal, count)

    def _learn_from(self, proposal: Mixture, count: int) -> _Round:
        self._learning_rounds.append(self._run_round(proposal, count))
        return self._learning_rounds[-1]

    def _measure_seed_share(self, plain: _Round) -> None:
        count = self._learning_count(_RESEEDED_SHARE)
        first = plain.results.guide[:count]
        second = self._run_points(plain.points[:count]).guide
        is_measured = np.isfinite(first) & np.isfinite(second)
        self._seed_share = importance.unrepeated_share(first[is_measured], second[is_measured])

    def _learned(self) -> _Round:
        """Return all learning rounds as one, whose proposal is the blend of theirs."""
        rounds = self._learning_rounds
        return _Round(
            proposal=mixtures.blend([(len(past.points), past.proposal) for past in rounds]),
            points=np.concatenate([past.points for past in rounds]),
            results=_joined([past.results for past in rounds]),
        )

    def _has_learned_enough(self, last_round: _Round) -> bool:
        if last_round.results.may_have_failed.mean() >= _SETTLED_FAILURE_SHARE:
            return True
        left_after_another = self.budget - self._spent - len(last_round.points)
        return left_after_another < _LEAST_WEIGHTED_SHARE * self.budget and self._beats_plain_sampling(last_round)

    def _fit(self, round_number: int, failure_share: float) -> _Fit:
        """Fit the failures, and the near misses, which lead to failures that the wide distribution does not hit."""
        learned = self._learned()
        fit = partial(self._fit_failures, learned.results, _FIRST_TAIL_SHARE / 10**round_number)
        failures, near_misses = fit(learned.points, learned.proposal)
        failure_share *= min(learned.results.may_have_failed.sum() / _FAILURES_TO_TRUST, 1.0)
        fits = [(failure_share, failures), (1 - failure_share, near_misses)]

        # With many values, a fit along the few directions that move the guide is far less noisy.
        is_measured = np.isfinite(learned.results.guide)
        if self._has_guide and self.dimensions > 2:
            directions = steepest_directions(learned.points[is_measured], learned.results.guide[is_measured], self.rng)
            failures, near_misses = fit(learned.points @ directions, mixtures.project(learned.proposal, directions))
            near_misses = mixtures.lift(near_misses, directions)
            fits += [(failure_share, mixtures.lift(failures, directions)), (1 - failure_share, near_misses)]
        return _Fit(mixtures.blend(fits), near_misses)

    def _proposal(self, fit: _Fit) -> Mixture:
        """Mix all that is known to fail with the wide distribution and the scenario's own, which bound the weights."""
        parts = [
            (0.7, fit.failures_and_near_misses),
            (0.25, self._fit_sudden_failures(fit.near_misses)),
            (0.2, _normals_at(self._mildest_failures)),
            (0.15, self._tails),
            (0.1, self._wide),
            (0.05, self._nominal),
        ]
        return mixtures.blend(parts)

    def _fit_failures(
        self, results: Results, tail_share: float, points: Floats, drawn_from: Mixture
    ) -> tuple[Mixture, Mixture]:
        """Return a mixture for the failures, and one for the near misses."""
        weights = mixtures.weights_of(points, drawn_from)
        failed = results.may_have_failed
        is_near = _is_near_miss(results, weights, tail_share)
        failures = mixtures.fit(points[failed], weights[failed], self.rng)
        return failures, mixtures.fit(points[is_near], weights[is_near], self.rng)

    def _fit_sudden_failures(self, near_misses: Mixture) -> Mixture:
        """Fit the failures that no near misses lead to apart, or those of a guided way would crowd them out."""
        if not near_misses:
            return ()
        learned = self._learned()
        sudden = learned.points[_is_sudden(learned, near_misses)]
        return mixtures.fit(sudden, mixtures.weights_of(sudden, learned.proposal), self.rng)

    def _reduce_sudden_failures(self, near_misses: Mixture) -> None:
        """Reduce a few of the sudden failures that no earlier reduction explains."""
        learned = self._learned()
        is_open = _is_sudden(learned, near_misses)
        for mildest in self._mildest_failures:
            is_open &= ~lie_beyond(learned.points, mildest)
        affordable = (self._learning_count(_REDUCTION_SHARE) - self._reduction_episodes) // MOST_TRIALS
        indices = np.flatnonzero(is_open)[: min(affordable, _REDUCTIONS_PER_ROUND)]

        spent_before = self._spent
        mildest = reduce_failures(learned.points[indices], lambda points: self._run_points(points).may_have_failed)
        self._mildest_failures += list(mildest)
        self._reduction_episodes += self._spent - spent_before

    def _beats_plain_sampling(self, last_round: _Round) -> bool:
        """Say whether the last round had three failures, and more effective ones than plain sampling gives."""
        failed = last_round.results.may_have_failed
        weights = mixtures.weights_of(last_round.points[failed], last_round.proposal)
        return bool(failed.sum() >= 3 and importance.effective_count(weights) > 1.5 * weights.sum())

    def _finish_plainly(self, reason: str) -> Sampled:
        self._run_plain(self.budget - self._spent)
        return self._sampled(weighted=None, fallback=reason)

    def _finish_weighted(self, fit: _Fit) -> Sampled:
        indices = np.arange(self._spent, self.budget)
        learned = self._learned()
        events = learned.results.may_have_failed
        model = screening.fit_event_model(learned.points, learned.results.guide, events, int(self.rng.integers(2**31)))
        earlier = np.vstack([learned.points[events], *self._mildest_failures])
        proposal = self._proposal(fit)
        points, weights, earlier_weights = screening.pick(proposal, model, len(indices), earlier, self.rng)
        final = self._run_points(points)

        is_sudden = _is_sudden(_Round(proposal, points, final), fit.near_misses)

        # Where chance decides which of the near episodes fail, a heavy one could have, which the failures do not show.
        # The guide says which were near only for its own share of the failures and errors.
        guided_share = 1 - _weighted_share(is_sudden, final.may_have_failed, weights)
        near_count = round(_NEAREST_MISSES * guided_share) if self._has_guide else 0
        near_weights = weights[_nearest_misses(final, near_count)]
        weighted = Sample(indices, weights, unseen_failure_weight=float(max([*earlier_weights, *near_weights])))

        sudden_share = _weighted_share(is_sudden, final.failed, weights)
        sampled = replace(self._sampled(weighted, fallback=None), sudden_share=sudden_share)
        failed = sampled.results.may_have_failed
        effective = importance.effective_count(weights[final.may_have_failed])
        if effective < LEAST_EFFECTIVE_FAILURES:
            reason = f"The weighted failures count for only {effective:.1f}, and {LEAST_EFFECTIVE_FAILURES} are needed."
            return replace(sampled, fallback=reason)
        if sampled.plain.lower_bound(failed, _DISAGREEMENT_CONFIDENCE) > weighted.upper_bound(failed):
            return replace(sampled, fallback="The plain episodes failed more often than the weighted ones allow.")
        return sampled

    def _sampled(self, weighted: Sample | None, fallback: str | None) -> Sampled:
        plain = Sample(np.array(self._plain_indices))
        return Sampled(_joined(self._all_results), plain, weighted, fallback, self._seed_share)


def _normals_at(points: list[Floats]) -> Mixture:
    return mixtures.blend([(1.0, mixtures.isotropic(point)) for point in points])


def _is_sudden(episodes: _Round, near_misses: Mixture) -> Bools:
    """Mark the failures that lie far from the near misses, or whose own guide is below that of many that passed."""
    failed = episodes.results.may_have_failed
    guide = episodes.results.guide
    passed_guide = np.sort(guide[~failed & np.isfinite(guide)])
    if not near_misses or len(passed_guide) < _OUTRANKING_PASSES:
        return failed
    is_far = np.zeros_like(failed)
    is_far[failed] = mixtures.weights_of(episodes.points[failed], near_misses) > _SUDDEN_ABOVE_WEIGHT
    return np.asarray(is_far | (failed & (guide < passed_guide[-_OUTRANKING_PASSES])))


def _weighted_share(is_member: Bools, events: Bools, weights: Floats) -> float:
    """Return the share of the events' weight that the members have, which is 0 if there is no event."""
    if not events.any():
        return 0.0
    return float(np.average(is_member[events], weights=weights[events]))


def _is_near_miss(results: Results, weights: Floats, tail_share: float) -> Bools:
    """Mark the episodes that passed, and whose guide is in the scenario's highest `tail_share`."""
    passed = ~results.may_have_failed & np.isfinite(results.guide)
    guide = results.guide[passed]
    if len(guide) < _LEAST_NEAR_MISSES:
        return np.zeros_like(passed)
    level = importance.tail_level(guide, weights[passed], tail_share)
    level = min(level, np.sort(guide)[-_LEAST_NEAR_MISSES])
    return np.asarray(passed & (results.guide >= level) & (results.guide > guide.min()))


def _nearest_misses(results: Results, count: int) -> Ints:
    passed = np.flatnonzero(~results.may_have_failed & np.isfinite(results.guide))
    if len(passed) <= count:
        return passed
    level = np.sort(results.guide[passed])[-count - 1]
    return np.asarray(passed[results.guide[passed] > level])


def _joined(parts: list[Results]) -> Results:
    return Results(
        failed=np.concatenate([part.failed for part in parts]),
        errors=np.concatenate([part.errors for part in parts]),
        guide=np.concatenate([part.guide for part in parts]),
    )
