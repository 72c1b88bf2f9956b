"""How much a simulated episode is like the incidents, and which suspect the episodes point to.

With logs, this is approximate Bayesian computation with a forest (Pudlo and others, 2016): trees learn to tell the
suspects apart from simulated attempts, and then vote on the real ones. Without logs, only the way of failing counts.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from simgate.arrays import Floats
from simgate.rollout.failure_modes import FailureModeTest
from simgate.rollout.loop import monitors
from simgate.rollout.loop.monitors import Outcome
from simgate.rollout.loop.traces import EVENT_COUNTS, TracedOutcome
from simgate.search.candidate_causes import CandidateCause
from simgate.search.groups import IncidentGroup
from simgate.search.signature import figures


@dataclass(frozen=True, eq=False)
class SearchEpisode:
    """One episode under one suspect."""

    suspect: int
    shares: Mapping[str, float]
    outcome: Outcome
    ways: tuple[FailureModeTest, ...]
    """Those of the incidents' in which it failed."""
    guided: bool
    """Whether the optimiser chose its values."""


class Similarity(Protocol):
    def votes(self, tries: Sequence[SearchEpisode]) -> Floats:
        """(cases, suspects): each row adds up to 1, or to 0 where no try failed in that way."""

    def distances(self, tries: Sequence[SearchEpisode]) -> Floats:
        """(cases, tries), from 0 to about 1, by what the last vote learned. Infinite for another way of failing."""

    def strangeness(self, tries: Sequence[SearchEpisode]) -> Floats:
        """(cases,): how far each lies from these tries, in multiples of how far they lie from each other."""


class OutcomeSimilarity:
    def __init__(self, group: IncidentGroup, suspects: Sequence[CandidateCause]) -> None:
        self._cases, self._suspects = group.cases, suspects

    def votes(self, tries: Sequence[SearchEpisode]) -> Floats:
        """A suspect's prior, times the share of its plausible values under which the episode is like the incident."""
        fair = [one for one in tries if not one.guided]
        alike = np.array(
            [[math.exp(-2 * self._force_gap(one, i)) * bool(one.ways) for one in fair] for i in range(len(self._cases))]
        )
        votes = np.zeros((len(self._cases), len(self._suspects)))
        for index in {one.suspect for one in fair}:
            votes[:, index] = self._suspects[index].prior * alike[:, [one.suspect == index for one in fair]].mean(
                axis=1
            )
        return _normalised(votes)

    def distances(self, tries: Sequence[SearchEpisode]) -> Floats:
        """The mildest values that fail are the best."""
        mild = [self._suspects[one.suspect].severity(one.shares) / 2 if one.ways else math.inf for one in tries]
        return np.add([[self._force_gap(one, i) / 2 for one in tries] for i in range(len(self._cases))], mild)

    def strangeness(self, tries: Sequence[SearchEpisode]) -> Floats:
        return np.zeros(len(self._cases))

    def _force_gap(self, one: SearchEpisode, case: int) -> float:
        measured_n, force_n = self._cases[case].force_n, max(one.outcome.peak_force_n, one.outcome.person_force_n, 1.0)
        return min(abs(math.log(force_n / measured_n)), 2.0) if measured_n and measured_n > 0 else 0.0


class LogSimilarity:
    def __init__(self, group: IncidentGroup, suspects: Sequence[CandidateCause]) -> None:
        attempts = [case.attempt for case in group.cases if case.attempt]
        self._task, self._form, self._suspects = group.task, attempts[0].form, suspects
        self._ways = [case.way for case in group.cases]
        self._real = np.array([figures(attempt.signals, self._form, self._task) for attempt in attempts])
        self._figures: dict[tuple[SearchEpisode, FailureModeTest | None], Floats] = {}
        self._sorted: Floats | None = None
        self._weights = np.ones(self._real.shape[1])

    def _of(self, one: SearchEpisode, way: FailureModeTest | None) -> Floats:
        """Up to the moment at which it failed in that way, or else to its first event."""
        if (one, way) not in self._figures:
            assert isinstance(one.outcome, TracedOutcome)
            trace, events = one.outcome.trace, one.outcome.trace[EVENT_COUNTS]
            events = events[:, [monitors.EVENTS.index(way.event)] if way.event else []] if way else events
            end = int(happened.argmax()) + 1 if (happened := events.any(axis=1)).any() else None
            signals = {name: trace[name][:end] for name in self._form[0]}
            self._figures[one, way] = figures(signals, self._form, self._task)
        return self._figures[one, way]

    def _ranked(self, rows: Floats) -> Floats:
        """Each figure as its place among the simulated ones, so that no unit and no outlier weighs more."""
        assert self._sorted is not None
        sides = (
            [np.searchsorted(known, column, side) for known, column in zip(self._sorted.T, rows.T, strict=True)]
            for side in ("left", "right")
        )
        return np.asarray(np.mean(list(sides), axis=0).T / len(self._sorted))

    def votes(self, tries: Sequence[SearchEpisode]) -> Floats:
        from sklearn.ensemble import ExtraTreesClassifier

        # An episode that went otherwise still shows its fault's marks, so it teaches too, though less.
        lessons: list[tuple[SearchEpisode, FailureModeTest | None]] = [
            (one, way) for one in tries for way in one.ways or [None]
        ]
        rows, labels = (
            np.array([self._of(*lesson) for lesson in lessons]),
            np.array([one.suspect for one, _ in lessons]),
        )
        if self._sorted is None:
            self._sorted = np.sort(rows, axis=0)
        weights = np.array([1.0 if way else 0.3 for _, way in lessons])
        # With fewer rows, each split can afford to look at more of the figures.
        forest = ExtraTreesClassifier(200, max_features=min(max(80 / len(rows), 0.1), 0.5), random_state=0, n_jobs=-1)
        forest.fit(self._ranked(rows), labels, weights)
        forest.set_params(n_jobs=1)  # Threads would add up the trees in any order, and round differently each time.
        if (importances := forest.feature_importances_).any():
            self._weights = importances
        votes = np.zeros((len(self._real), len(self._suspects)))
        votes[:, forest.classes_] = forest.predict_proba(self._ranked(self._real))
        return _normalised(votes)

    def distances(self, tries: Sequence[SearchEpisode]) -> Floats:
        found, real = np.full((len(self._real), len(tries)), np.inf), self._ranked(self._real)
        for way in set(self._ways):
            if columns := [index for index, one in enumerate(tries) if way in one.ways]:
                cases = [index for index, own in enumerate(self._ways) if own is way]
                rows = self._ranked(np.array([self._of(tries[index], way) for index in columns]))
                found[np.ix_(cases, columns)] = self._apart(real[cases], rows)
        return found

    def strangeness(self, tries: Sequence[SearchEpisode]) -> Floats:
        rows = self._ranked(np.array([self._of(one, way) for one in tries for way in one.ways]))
        among = self._apart(rows, rows) + np.diag(np.full(len(rows), np.inf))
        usual = np.quantile(among.min(axis=1), 0.9) if len(rows) > 2 else 0.0
        return np.asarray(self._apart(self._ranked(self._real), rows).min(axis=1) / max(usual, 1e-9))

    def _apart(self, some: Floats, others: Floats) -> Floats:
        return np.array([np.average(np.abs(others - row), axis=1, weights=self._weights) for row in some])


def _normalised(votes: Floats) -> Floats:
    return np.asarray(votes / np.maximum(votes.sum(axis=1, keepdims=True), 1e-300))
