"""Measure how like the incidents a simulated episode is, and to which candidate cause the episodes point.

With logs, this is approximate Bayesian computation with a forest (Pudlo and others, 2016): trees learn to tell the
causes apart from simulated attempts, and then vote on the real ones. Without logs, only the failure mode and any
measured force count.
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
from simgate.search.groups import IncidentGroup, SearchIncident
from simgate.search.signature import Signals, attempt_features

_MAX_FORCE_GAP = 2.0
_TREES = 200
_OTHER_OUTCOME_WEIGHT = 0.3
"""An episode that ended in another way still shows its fault's effects, so it trains the forest, though less."""


@dataclass(frozen=True, eq=False)
class SearchEpisode:
    """One episode under one candidate cause."""

    cause_index: int
    shares: Mapping[str, float]
    """For each quantity of the cause, the quantile of its plausible range at which the episode ran."""
    outcome: Outcome
    failed_modes: tuple[FailureModeTest, ...]
    """Those of the incidents' failure modes in which it failed."""
    guided: bool
    """Whether the optimiser chose its values."""

    def signals(self, mode: FailureModeTest | None) -> Signals:
        """Return its trace up to the moment at which it failed in this mode, as a log would end."""
        assert isinstance(self.outcome, TracedOutcome)
        trace = self.outcome.trace
        end = _ticks_until_failure(trace[EVENT_COUNTS], mode)
        return {name: values[:end] for name, values in trace.items()}


class Similarity(Protocol):
    """A way to compare simulated episodes with a group's incidents."""

    def votes(self, episodes: Sequence[SearchEpisode]) -> Floats:
        """Return each incident's vote for each cause, shaped (incidents, causes).

        Each row adds up to 1, or to 0 if no episode failed in that way.
        """

    def distances(self, episodes: Sequence[SearchEpisode]) -> Floats:
        """Return distances from 0 to about 1, shaped (incidents, episodes), using what the last vote learned.

        The distance is infinite where the episode did not fail in that way.
        """

    def strangeness(self, episodes: Sequence[SearchEpisode]) -> Floats:
        """Return how far each incident lies from these episodes, in multiples of how far they lie from each other."""


class OutcomeSimilarity:
    """Compares episodes with incidents that have no logs, by their failure mode and their peak force."""

    def __init__(self, group: IncidentGroup, causes: Sequence[CandidateCause]) -> None:
        self._incidents = group.incidents
        self._causes = causes

    def votes(self, episodes: Sequence[SearchEpisode]) -> Floats:
        """Weigh each cause by its prior, times the share of its plausible values that fail like the incident."""
        unguided = [episode for episode in episodes if not episode.guided]  # Guided ones would inflate that share.
        rows = []
        for incident in self._incidents:
            rows.append([_outcome_match(episode, incident) for episode in unguided])
        matches = np.array(rows)

        votes = np.zeros((len(self._incidents), len(self._causes)))
        for index in {episode.cause_index for episode in unguided}:
            is_of_cause = [episode.cause_index == index for episode in unguided]
            votes[:, index] = self._causes[index].prior * matches[:, is_of_cause].mean(axis=1)
        return _normalise_rows(votes)

    def distances(self, episodes: Sequence[SearchEpisode]) -> Floats:
        """Rank the mildest values that fail, at the force that was measured, as the nearest."""
        severity_terms = []
        for episode in episodes:
            severity = self._causes[episode.cause_index].severity(episode.shares) if episode.failed_modes else math.inf
            severity_terms.append(severity / 2)
        force_terms = []
        for incident in self._incidents:
            force_terms.append([_force_gap(episode, incident) / 2 for episode in episodes])
        return np.add(force_terms, severity_terms)

    def strangeness(self, episodes: Sequence[SearchEpisode]) -> Floats:
        """Return zeros, since with no log nothing can look strange."""
        return np.zeros(len(self._incidents))


def _outcome_match(episode: SearchEpisode, incident: SearchIncident) -> float:
    """Return 1 for the same failure at the same force, less for another force, and 0 for no such failure."""
    if not episode.failed_modes:
        return 0.0
    return math.exp(-2 * _force_gap(episode, incident))


def _force_gap(episode: SearchEpisode, incident: SearchIncident) -> float:
    """Return the size of the log ratio of the simulated peak force to the measured one, or 0 if none was measured."""
    measured_n = incident.force_n
    if measured_n and measured_n > 0:
        simulated_n = max(episode.outcome.peak_force_n, episode.outcome.person_force_n, 1.0)
        return min(abs(math.log(simulated_n / measured_n)), _MAX_FORCE_GAP)
    return 0.0


class LogSimilarity:
    """Compares episodes with logged incidents, by the features of their signals."""

    def __init__(self, group: IncidentGroup, causes: Sequence[CandidateCause]) -> None:
        attempts = [incident.attempt for incident in group.incidents if incident.attempt]
        self._task = group.task
        self._form = attempts[0].form
        self._causes = causes
        self._incident_modes = [incident.mode_test for incident in group.incidents]
        self._incident_features = np.array(
            [attempt_features(attempt.signals, self._form, self._task) for attempt in attempts]
        )
        self._feature_cache: dict[tuple[SearchEpisode, FailureModeTest | None], Floats] = {}
        self._rank_scale: Floats | None = None  # Each feature's sorted values, over the episodes of the first vote.
        self._feature_weights = np.ones(self._incident_features.shape[1])

    def votes(self, episodes: Sequence[SearchEpisode]) -> Floats:
        """Train a forest to tell the episodes' causes apart, and return its probabilities for the incidents."""
        from sklearn.ensemble import ExtraTreesClassifier

        rows = []
        labels = []
        sample_weights = []
        for episode in episodes:
            for mode in episode.failed_modes or [None]:
                rows.append(self._features(episode, mode))
                labels.append(episode.cause_index)
                sample_weights.append(1.0 if mode else _OTHER_OUTCOME_WEIGHT)
        features = np.array(rows)
        if self._rank_scale is None:
            self._rank_scale = np.sort(features, axis=0)

        # With fewer rows, each split can afford to consider more of the features.
        feature_share = min(max(80 / len(features), 0.1), 0.5)
        forest = ExtraTreesClassifier(_TREES, max_features=feature_share, random_state=0, n_jobs=-1)
        forest.fit(self._ranks(features), np.array(labels), np.array(sample_weights))
        forest.set_params(n_jobs=1)  # Threads would add up the trees in any order, and round differently each time.
        importances = forest.feature_importances_
        if importances.any():
            self._feature_weights = importances

        votes = np.zeros((len(self._incident_features), len(self._causes)))
        votes[:, forest.classes_] = forest.predict_proba(self._ranks(self._incident_features))
        return _normalise_rows(votes)

    def distances(self, episodes: Sequence[SearchEpisode]) -> Floats:
        """Compare each incident with the episodes that failed in its mode."""
        distances = np.full((len(self._incident_features), len(episodes)), np.inf)
        incident_ranks = self._ranks(self._incident_features)
        for mode in set(self._incident_modes):
            columns = [index for index, episode in enumerate(episodes) if mode in episode.failed_modes]
            if not columns:
                continue
            rows = [index for index, incident_mode in enumerate(self._incident_modes) if incident_mode is mode]
            episode_ranks = self._ranks(np.array([self._features(episodes[index], mode) for index in columns]))
            distances[np.ix_(rows, columns)] = self._pairwise_distances(incident_ranks[rows], episode_ranks)
        return distances

    def strangeness(self, episodes: Sequence[SearchEpisode]) -> Floats:
        """Divide each incident's distance to its nearest episode by the 90th percentile of that among episodes."""
        features = [self._features(episode, mode) for episode in episodes for mode in episode.failed_modes]
        episode_ranks = self._ranks(np.array(features))
        among_episodes = self._pairwise_distances(episode_ranks, episode_ranks)
        np.fill_diagonal(among_episodes, np.inf)  # An episode is not its own neighbour.
        typical_distance = np.quantile(among_episodes.min(axis=1), 0.9) if len(episode_ranks) > 2 else 0.0
        from_incidents = self._pairwise_distances(self._ranks(self._incident_features), episode_ranks)
        return np.asarray(from_incidents.min(axis=1) / max(typical_distance, 1e-9))

    def _features(self, episode: SearchEpisode, mode: FailureModeTest | None) -> Floats:
        """Return an episode's features up to the moment at which it failed in this mode, as a log would end."""
        if (episode, mode) not in self._feature_cache:
            self._feature_cache[episode, mode] = attempt_features(episode.signals(mode), self._form, self._task)
        return self._feature_cache[episode, mode]

    def _ranks(self, features: Floats) -> Floats:
        """Replace each feature by its rank among the simulated ones, so that no unit or outlier dominates."""
        assert self._rank_scale is not None
        first_ranks = []
        last_ranks = []
        for sorted_values, values in zip(self._rank_scale.T, features.T, strict=True):
            first_ranks.append(np.searchsorted(sorted_values, values, "left"))
            last_ranks.append(np.searchsorted(sorted_values, values, "right"))
        return np.asarray(np.mean([first_ranks, last_ranks], axis=0).T / len(self._rank_scale))

    def _pairwise_distances(self, ranks: Floats, other_ranks: Floats) -> Floats:
        """Return the mean absolute difference of each pair of rows, weighted by how much the forest used a feature."""
        return np.array([np.average(np.abs(other_ranks - row), axis=1, weights=self._feature_weights) for row in ranks])


def _ticks_until_failure(event_counts: Floats, mode: FailureModeTest | None) -> int | None:
    """Return the number of ticks up to and including the mode's event, or any event if there is no mode.

    Return None if there was no such event.
    """
    if mode:
        if not mode.event:
            return None
        event_counts = event_counts[:, [monitors.EVENTS.index(mode.event)]]
    has_happened = event_counts.any(axis=1)
    return int(has_happened.argmax()) + 1 if has_happened.any() else None


def _normalise_rows(votes: Floats) -> Floats:
    return np.asarray(votes / np.maximum(votes.sum(axis=1, keepdims=True), 1e-300))
