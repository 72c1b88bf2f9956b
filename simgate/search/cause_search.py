"""Search the plausible faults for the one under which a checkpoint fails as it did in the field."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import optuna
from scipy.stats import qmc

from simgate.arrays import Floats
from simgate.scenarios.draws import draw
from simgate.scenarios.fault_specs import FaultSpec, parse_faults
from simgate.search.candidate_causes import CandidateCause, joined, spread
from simgate.search.groups import IncidentGroup
from simgate.search.runner import Faults, SearchRunner
from simgate.search.similarity import LogSimilarity, OutcomeSimilarity, SearchEpisode, Similarity
from simgate.system.hashing import derive_seed
from simgate.tasks.registry import Task

SHORTLIST, FINALISTS = 12, 4
ROUNDS = 2
_LEAST_FAILURES = 4
_LEAST_WIDTH = 0.12
"""Of a region, as a share of the plausible range."""
_SHARE = optuna.distributions.FloatDistribution(0.0, 1.0 - 1e-9)


@dataclass(frozen=True)
class LeadingCause:
    """The suspect that the evidence points to."""

    suspect: CandidateCause
    region: FaultSpec
    """Narrowed to the values that are most like the incidents."""
    support: Floats
    """(cases,): its vote, as a share of that case's favourite's."""
    strangeness: Floats
    rivals: tuple[str, ...]


def everyday(task: Task) -> Faults:
    return parse_faults(task.causes.everyday, task.spec)


class CauseSearch:
    """Space-filling samples of every suspect, more of a shortlist, then Optuna's Parzen estimator on the best."""

    def __init__(
        self, bench: SearchRunner, group: IncidentGroup, suspects: Sequence[CandidateCause], measured: Faults
    ) -> None:
        self._bench, self._group, self._suspects = bench, group, suspects
        self._logged, self._settings = bool(group.cases[0].attempt), bench.workspace.settings
        self._background = joined(everyday(group.task), measured)
        self._likeness: Similarity = (LogSimilarity if self._logged else OutcomeSimilarity)(group, suspects)

    def run(self) -> LeadingCause | None:
        """None where no plausible value fails in the same way."""
        samples, everyone = self._settings.expand.samples, range(len(self._suspects))
        tries = self._survey(everyone, samples, 0)
        if not any(one.ways for one in tries):  # A fault may fail only now and then, so look closer before giving up.
            tries += self._survey(everyone, 2 * samples, 1)
        if not any(one.ways for one in tries):
            return None
        shortlist = _best(self._likeness.votes(tries), SHORTLIST if self._logged else SHORTLIST // 2)
        tries = [one for one in tries if one.suspect in shortlist] + self._survey(shortlist, 2 * samples, 2)
        first = self._likeness.votes(tries)
        finalists = _best(first, FINALISTS if self._logged else 1)
        tries = self._optimise([one for one in tries if one.suspect in finalists], finalists, 2 * samples)
        failures = {index: [one for one in tries if one.suspect == index and one.ways] for index in finalists}
        if not (able := [index for index in finalists if len(failures[index]) >= _LEAST_FAILURES]):
            return None
        votes = self._likeness.votes([one for one in tries if one.suspect in able]) if self._logged else first
        means = votes.mean(axis=0)
        best = max(able, key=lambda index: means[index])
        rivals = (self._suspects[index].name for index in np.argsort(-means) if means[index] >= means[best] / 3)
        return LeadingCause(
            suspect=self._suspects[best],
            region=self._region(self._suspects[best], failures[best]),
            support=votes[:, best] / np.maximum(votes.max(axis=1), 1e-300),
            strangeness=self._likeness.strangeness(failures[best]),
            rivals=tuple(name for name in dict.fromkeys(rivals) if name != self._suspects[best].name)[:4],
        )

    def _survey(self, suspects: Iterable[int], samples: int, round_: int) -> list[SearchEpisode]:
        return self._try(
            (index, shares, f"survey {round_} {number}")
            for index in suspects
            for number, shares in enumerate(_space_filling(self._suspects[index], samples, round_))
        )

    def _try(self, asked: Iterable[tuple[int, Mapping[str, float], str]], guided: bool = False) -> list[SearchEpisode]:
        """Each is a suspect, its values, and a name for its seed. An episode in error is left out."""
        asked, gate, draws = list(asked), self._settings.gate, []
        for index, shares, label in asked:
            suspect = self._suspects[index]
            seed = derive_seed("expand", "search", suspect.name, label)
            draws.append(draw(joined(self._background, [suspect.at(shares)]), seed))
        return [
            SearchEpisode(
                index, shares, outcome, tuple(way for way in self._group.ways if way.test(outcome, gate)), guided
            )
            for (index, shares, _), outcome in zip(
                asked, self._bench.run(draws, "signals" if self._logged else ""), strict=True
            )
            if outcome
        ]

    def _losses(self, tries: Sequence[SearchEpisode]) -> Floats:
        """Toward the nearest of the incidents, since they may have failed in several ways."""
        return np.minimum(self._likeness.distances(tries).min(axis=0), 2.0) if tries else np.zeros(0)

    def _optimise(self, tries: list[SearchEpisode], finalists: Sequence[int], samples: int) -> list[SearchEpisode]:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        spaces = {index: dict.fromkeys(self._suspects[index].spec.values, _SHARE) for index in finalists}
        for round_ in range(1, ROUNDS + 1):
            asked, losses = [], self._losses(tries)
            for index, space in spaces.items():
                sampler = optuna.samplers.TPESampler(seed=round_, n_startup_trials=4, n_ei_candidates=6)
                study = optuna.create_study(sampler=sampler)
                study.add_trials(
                    optuna.trial.create_trial(params=dict(one.shares), distributions=dict(space), value=loss)
                    for one, loss in zip(tries, losses, strict=True)
                    if one.suspect == index
                )
                asked += [(index, study.ask(dict(space)).params, f"guided {round_} {n}") for n in range(samples)]
            tries = [*tries, *self._try(asked, guided=True)]
        return tries

    def _region(self, suspect: CandidateCause, failures: Sequence[SearchEpisode]) -> FaultSpec:
        if self._logged:
            distances = self._likeness.distances(failures)
            each = max(3, math.ceil(10 / len(distances)))
            nearest = [column for row in distances for column in np.argsort(row)[:each] if np.isfinite(row[column])]
        else:
            nearest = list(np.argsort(self._losses(failures))[: max(len(failures) * 3 // 4, _LEAST_FAILURES)])
        values = {}
        for key, value in suspect.spec.values.items():
            low, high = np.quantile([failures[index].shares[key] for index in nearest], [0.1, 0.9])
            low = min(max(min(low, (low + high - _LEAST_WIDTH) / 2), 0.0), 1 - _LEAST_WIDTH)
            values[key] = spread(value.quantile(low), value.quantile(min(max(high, low + _LEAST_WIDTH), _SHARE.high)))
        return replace(suspect.spec, values=values)


def _best(votes: Floats, most: int) -> list[int]:
    means = votes.mean(axis=0)
    return [int(index) for index in np.argsort(-means, kind="stable")[:most] if means[index] > 0]


def _space_filling(suspect: CandidateCause, count: int, round_: int) -> list[dict[str, float]]:
    keys = list(suspect.spec.values)
    points = qmc.LatinHypercube(len(keys), seed=derive_seed(suspect.name, round_) % 2**32).random(count)
    return [dict(zip(keys, np.minimum(point, _SHARE.high).tolist(), strict=True)) for point in points]
