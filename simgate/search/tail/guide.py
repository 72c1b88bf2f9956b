"""Choose the next case to try, from how near the earlier ones came to failing."""

import itertools
import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from simgate.search.tail.investigation import Investigator
from simgate.search.tail.jobs import Job, Scheduler
from simgate.search.tail.space import HARSHEST, MOST_FAULTS, Case, Kinds, Stress, case_of, without

_FIRST_TARGETS = 3
"""On how many targets each kind of fault is tried before the search turns to combinations."""
_COVERING_SHARE = 0.1
"""The share of the episodes that goes to the other targets, while there are combinations to try."""
_WANDERING_SHARE = 0.01
_LEAST_COMBINED_SHARE = 0.2
_PROMISING = 0.1
"""Combinations with a lower score wait until each fault has been tried alone."""
_WORTH_ONE_EPISODE = 0.05
"""The same, for faults that have been shown harmless alone. Such a combination costs one episode unless it fails."""
_LONG_SHOTS_BEFORE_DOUBT = 20
"""After so many unpromising combinations, the search doubts that a fault does most harm at its harshest level."""
_SAFE_NEARNESS = 0.85
"""A fault that comes nearer than this alone is likely to fail alone now and then, so a milder level is combined."""
_UNTESTED_DISCOUNT = 0.6
"""A fault that has yet to be shown harmless alone makes a finding dearer."""
_EPISODES_FOR_A_NEWCOMER = 100
"""Showing that pays only over several findings. So one such fault is under way for each so many episodes left."""
_LEAST_NEWCOMERS = 2
_NEARNESS_AT_AN_EDGE = 0.4
"""A fault that fails one level further on is taken to be at least this near, whatever the gauges show."""
_PRIOR_EPISODES = 3
"""How many combinations it takes to outweigh how near a fault came alone."""
_FINDINGS_TO_HALVE = 16
"""A kind of fault that is in this many findings is half as welcome in another."""
_RETRY_DISCOUNT = 0.3
_MOST_TRIES = 3
"""How often the same kinds are combined, on other targets or at other levels."""
_STRONGEST_FOR_TRIPLES = 10
_NEAREST_MISSES = 10
_WANDERING_DRAWS = 200

_Choice = Callable[[], Job[None] | None]


@dataclass(frozen=True)
class _Ingredient:
    """A fault that the checkpoint takes alone, with an estimate of how much it helps another to break it."""

    stress: Stress
    potency: float


class Guide:
    """Tries each kind of fault alone, and then combines those that the checkpoint only just takes."""

    def __init__(self, investigator: Investigator, scheduler: Scheduler, rng: random.Random) -> None:
        self._investigator = investigator
        self._scheduler = scheduler
        self._space = investigator.space
        self._history = investigator.history
        self._rng = rng
        self._kinds = rng.sample(list(self._space.axes_by_kind), len(self._space.axes_by_kind))
        """Shuffled, so that a small budget does not all go to the first category of faults."""
        self._harshest: dict[tuple[int, int], Case] = {}
        self._started: set[Case] = set()
        self._probes: Counter[int] = Counter()
        """By axis: how often its harshest level has been tried."""
        self._bisected: set[int] = set()
        self._busy: set[Kinds] = set()
        self._busy_combinations: set[Case] = set()
        self._wandering: set[Kinds] = set()
        self._combinations: Counter[Kinds] = Counter()
        self._payoffs: defaultdict[int, list[float]] = defaultdict(list)
        """By axis: 1 for each combination that gave a finding, and less for each that did not."""
        self._long_shots = 0
        """How many combinations were tried for want of a promising one."""
        self._covering_episodes = 0
        self._wandering_episodes = 0

    def screen(self) -> Job[None]:
        """Try each kind of fault once at its harshest, before any failure is looked into."""
        axes = [axis for axis in map(self._next_axis, self._kinds) if axis is not None]
        return self._investigator.screen([self._next_probe(axis) for axis in axes[: self._scheduler.available // 2]])

    def next_job(self) -> Job[None] | None:
        """Return the most promising job, or None if there is none until others have ended."""
        episodes = self._scheduler.episodes
        choices: list[_Choice] = []
        welcomes_newcomer = self._has_room_for_a_newcomer()
        if welcomes_newcomer and self._has_too_few_combinations():
            choices.append(partial(self._combine, _PROMISING))
        choices.append(self._first_look)
        if self._covering_episodes < _COVERING_SHARE * episodes:
            choices.append(self._cover)
        if self._wandering_episodes < _WANDERING_SHARE * episodes:
            choices.append(self._wander)
        choices.append(partial(self._combine, _WORTH_ONE_EPISODE, only_harmless=True))
        if welcomes_newcomer:
            choices += self._later_choices()
        for choice in choices:
            job = choice()
            if job:
                return job
        return None

    def _later_choices(self) -> list[_Choice]:
        """Return what is left to do when the faults that are known to be harmless alone have been combined."""
        choices: list[_Choice] = [partial(self._combine, _PROMISING), self._cover, self._find_a_limit]
        if self._long_shots > _LONG_SHOTS_BEFORE_DOUBT:
            choices.append(self._probe_halfway)
        choices.append(partial(self._combine, 0.0))
        if self._busy <= self._wandering:  # Otherwise, wait for what the jobs that are under way will show.
            choices.append(self._wander)
        return choices

    def _has_room_for_a_newcomer(self) -> bool:
        """Return whether another fault that has yet to be shown harmless alone may be combined now."""
        is_harmless = self._investigator.is_harmless
        newcomers = sum(not all(map(is_harmless, case)) for case in self._busy_combinations)
        return newcomers < max(self._scheduler.available // _EPISODES_FOR_A_NEWCOMER, _LEAST_NEWCOMERS)

    def _has_too_few_combinations(self) -> bool:
        """Return whether combinations lag behind single faults, which could take all of a small budget."""
        confirmed = self._investigator.confirmed
        combinations = sum(len(kinds) > 1 for kinds in self._busy.union(confirmed))
        return combinations < _LEAST_COMBINED_SHARE * len(confirmed)

    def _first_look(self) -> Job[None] | None:
        """Try the harshest level of the kind of fault that has been tried least, until each has had a few targets."""
        tries = {kind: self._probes_of(kind) for kind in self._open_kinds()}
        for kind in sorted(tries, key=lambda kind: (tries[kind], -self._nearest_alone(kind))):
            axis = self._next_axis(kind)
            if tries[kind] < _FIRST_TARGETS and axis is not None:
                return self._probe(axis)
        return None

    def _cover(self) -> Job[None] | None:
        """Try another target: first of the kinds that have not failed yet, and of those that came nearest."""
        candidates = {}
        for kind in self._space.axes_by_kind:
            kinds = frozenset([kind])
            axis = None if kinds in self._busy else self._next_axis(kind)
            if axis is not None:
                is_open = not self._investigator.is_taken(kinds)
                promise = (0.2 + self._nearest_alone(kind)) / (1 + self._probes_of(kind))
                candidates[axis] = (not self._probes[axis], is_open, promise)
        if not candidates:
            return None
        self._covering_episodes += 1
        return self._probe(max(candidates, key=lambda axis: candidates[axis]))

    def _find_a_limit(self) -> Job[None] | None:
        """Bisect a target that failed at its harshest level, though its kind has a finding on another."""
        for axis in self._probes:
            failures = list(self._history.failures_alone(axis))
            if axis not in self._bisected and failures and len(self._history.alone(axis)) == 1:
                self._bisected.add(axis)
                return self._investigator.find_limit(failures[0].at(failures[0].level // 2))
        return None

    def _probe_halfway(self) -> Job[None] | None:
        """Try the middle level of a target that was harmless at its harshest, as a resonance would be."""
        for kind in self._open_kinds():
            for axis in self._space.axes_by_kind[kind]:
                case = case_of(Stress(axis, HARSHEST // 2))
                if case not in self._started and not any(self._history.failures_alone(axis)):
                    return self._start(case)
        return None

    def _probe(self, axis: int) -> Job[None]:
        case = self._next_probe(axis)
        self._probes[axis] += 1
        return self._start(case)

    def _next_probe(self, axis: int) -> Case:
        """Return the axis at its harshest level. It is in another variant each time that it has been tried."""
        key = (axis, self._probes[axis])
        if key not in self._harshest:
            self._harshest[key] = case_of(self._space.random_stress(axis, HARSHEST, self._rng))
        return self._harshest[key]

    def _open_kinds(self) -> list[str]:
        """Return the kinds that have not been seen to fail alone, and are not being tried alone right now."""
        alone = {kind: frozenset([kind]) for kind in self._kinds}
        return [
            kind for kind, kinds in alone.items() if kinds not in self._busy and not self._investigator.is_taken(kinds)
        ]

    def _probes_of(self, kind: str) -> int:
        return sum(self._probes[axis] for axis in self._space.axes_by_kind[kind])

    def _nearest_alone(self, kind: str) -> float:
        stresses = (stress for axis in self._space.axes_by_kind[kind] for stress in self._history.alone(axis))
        return max((self._history.nearness((stress,)) for stress in stresses), default=0.0)

    def _next_axis(self, kind: str) -> int | None:
        """Return the kind's next target: whole groups before single joints, and then where other faults came nearest.

        A fault with an onset or a place gets further tries, until it fails.
        """
        space = self._space
        is_open = not self._investigator.is_taken(frozenset([kind]))
        axes = [
            axis
            for axis in space.axes_by_kind[kind]
            if self._probes[axis] < (_FIRST_TARGETS if is_open and space.has_variants(axis) else 1)
        ]
        if not axes:
            return None

        def priority(axis: int) -> tuple[float, ...]:
            is_screened = (axis, 0) in self._harshest
            return -self._probes[axis], is_screened, space.causes[axis].prior, self._weakness(axis)

        return max(axes, key=priority)

    def _weakness(self, axis: int) -> float:
        """Return how near faults of any kind on this axis's target came to failing. An untried target is middling."""
        causes = self._space.causes
        nearness = [0.5]
        for other in self._probes:
            if causes[other].spec.target == causes[axis].spec.target and self._history.alone(other):
                nearness.append(max(self._history.nearness((stress,)) for stress in self._history.alone(other)))
        return sum(nearness) / len(nearness)

    def _combine(self, least_score: float, only_harmless: bool = False) -> Job[None] | None:
        """Try together the most potent faults whose kinds are in no finding together."""
        ingredients = self._ingredients(only_harmless)
        strongest = sorted(ingredients, key=lambda kind: -ingredients[kind].potency)
        pairs = itertools.combinations(strongest, 2)
        triples = itertools.combinations(strongest[:_STRONGEST_FOR_TRIPLES], 3)
        best_case = None
        best_score = least_score
        for group in itertools.chain(pairs, triples):
            potency = math.prod(ingredients[kind].potency for kind in group)
            if potency <= best_score:
                continue
            kinds = frozenset(group)
            case = case_of(*(ingredients[kind].stress for kind in group))
            score = potency * _RETRY_DISCOUNT ** self._combinations[kinds]
            if score > best_score and case not in self._started and self._is_worth_combining(kinds):
                best_case = case
                best_score = score
        if best_case is None:
            return None
        self._combinations[self._space.kinds(best_case)] += 1
        self._long_shots += best_score < _PROMISING and not only_harmless
        return self._start(best_case)

    def _is_worth_combining(self, kinds: Kinds) -> bool:
        """Return whether these kinds may give a new finding. Three may only if each two of them have not."""
        if kinds in self._busy or self._investigator.is_taken(kinds) or self._combinations[kinds] >= _MOST_TRIES:
            return False
        pairs = [kinds - {kind} for kind in kinds] if len(kinds) > 2 else []
        return all(
            self._combinations[pair] and pair not in self._busy and not self._investigator.is_taken(pair)
            for pair in pairs
        )

    def _ingredients(self, only_harmless: bool) -> dict[str, _Ingredient]:
        """Return the most potent fault of each kind. A kind that is in many findings counts for less.

        A fault that may yet turn out to fail alone is in only one combination at a time.
        """
        investigator = self._investigator
        findings = Counter(kind for kinds in investigator.confirmed for kind in kinds)
        busy_kinds = {
            kind for kinds in self._busy if len(kinds) > 1 or kinds in investigator.under_way for kind in kinds
        }
        ingredients = {}
        for kind, axes in self._space.axes_by_kind.items():
            candidates = [ingredient for ingredient in map(self._ingredient, axes) if ingredient]
            if only_harmless:
                candidates = [ingredient for ingredient in candidates if investigator.is_harmless(ingredient.stress)]
            best = max(candidates, key=lambda ingredient: ingredient.potency, default=None)
            if best and (kind not in busy_kinds or investigator.is_harmless(best.stress)):
                ingredients[kind] = _Ingredient(best.stress, best.potency / (1 + findings[kind] / _FINDINGS_TO_HALVE))
        return ingredients

    def _ingredient(self, axis: int) -> _Ingredient | None:
        """Return the level of an axis that comes nearest to failing, and is still likely to be harmless alone."""
        history = self._history
        tried = history.alone(axis)
        failures = list(history.failures_alone(axis))
        if failures and len(tried) > 1:
            stress = min(failures).at(min(failures).level - 1)
        elif tried and not failures:
            stress = max(tried, key=lambda stress: (stress.level, history.nearness((stress,))))
        else:
            return None
        while history.nearness((stress,)) > _SAFE_NEARNESS and not self._investigator.is_harmless(stress):
            stress = stress.at(stress.level - 1)
        if stress.level < 0:
            return None

        is_at_an_edge = bool(failures) or stress.level < HARSHEST
        nearness = max(history.nearness((stress,)), _NEARNESS_AT_AN_EDGE if is_at_an_edge else 0.01)
        payoffs = self._payoffs[axis]
        potency = (_PRIOR_EPISODES * nearness + sum(payoffs)) / (_PRIOR_EPISODES + len(payoffs))
        return _Ingredient(stress, potency if self._investigator.is_harmless(stress) else _UNTESTED_DISCOUNT * potency)

    def _wander(self) -> Job[None] | None:
        """Try a neighbour of a near miss, or any case at all. This finds what does not grow with a fault's level."""
        history = self._history
        misses = [
            case for case, results in history.by_case.items() if case and all(result.passed for result in results)
        ]
        nearest = sorted(misses, key=history.nearness)[-_NEAREST_MISSES:]
        for _ in range(_WANDERING_DRAWS):
            is_climbing = nearest and self._rng.random() < 0.5
            case = self._neighbour(self._rng.choice(nearest)) if is_climbing else self._space.random_case(self._rng)
            is_new = case not in self._started and case not in history.by_case
            if is_new and not any(map(history.fails_alone, case)):
                self._wandering_episodes += 1
                self._wandering.add(self._space.kinds(case))
                return self._start(case)
        return None

    def _neighbour(self, case: Case) -> Case:
        """Return the case with one more fault, or with one of its faults at a nearby level and in another variant."""
        space = self._space
        rng = self._rng
        absent = [kind for kind in space.axes_by_kind if kind not in space.kinds(case)]
        if absent and len(case) < MOST_FAULTS and rng.random() < 0.5:
            axis = space.random_axis(rng.choice(absent), rng)
            return case_of(*case, space.random_stress(axis, rng.randint(0, HARSHEST), rng))
        stress = rng.choice(case)
        level = min(max(stress.level + rng.randint(-2, 2), 0), HARSHEST)
        return case_of(*without(case, stress), space.random_stress(stress.axis, level, rng))

    def _start(self, case: Case) -> Job[None]:
        kinds = self._space.kinds(case)
        self._started.add(case)
        self._busy.add(kinds)
        if len(case) > 1:
            self._busy_combinations.add(case)
        try:
            yield from self._investigator.try_case(case)
        finally:
            self._busy.discard(kinds)
            self._busy_combinations.discard(case)
            self._wandering.discard(kinds)
        if len(case) > 1:
            confirmed = kinds in self._investigator.confirmed
            for stress in case:
                self._payoffs[stress.axis].append(1.0 if confirmed else self._history.nearness(case) / 2)
