"""Turn an episode that failed into a finding: the fewest and mildest faults that fail again on fresh seeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from simgate.search.tail.history import History
from simgate.search.tail.jobs import Attempt, AttemptResult, Job, Scheduler
from simgate.search.tail.space import HARSHEST, Case, FaultSpace, Kinds, Stress, case_of, without
from simgate.stats.binomial import fisher_test
from simgate.system.hashing import derive_seed

SIGNIFICANCE = 0.05
_STEPS_BACK = (0, 1, 2, 4, 8)
"""Which forms of a case are tried, counted from the mildest, if they fail too seldom to be confirmed."""
_LAST_FORM_PATIENCE = 2
"""The harshest form has none to step back to, so it is given up only when its passes lead by more than this."""
_MOST_LEVELS_TO_HARMLESS = 2
"""How far a fault of a combination is lowered, if it turns out to fail alone now and then."""
_LOWERING_STEP = 2
"""The faults of a combination are reduced to within this many levels."""


@dataclass(frozen=True)
class ConfirmedCase:
    """A case that failed on fresh seeds."""

    case: Case
    results: list[AttemptResult]
    """Those of the fresh seeds alone. They end where the other seeds could no longer change the result."""
    alone: dict[Stress, list[AttemptResult]]
    """For a case of several faults: each of them without the others, at its level or a harsher one."""
    episodes_spent: int
    """How many episodes the whole search had run by then."""


@dataclass(frozen=True)
class SearchSeeds:
    """The seeds of one search. No other command draws from them."""

    seed: int
    confirm_episodes: int
    working: Sequence[int] = ()
    """Those on which the checkpoint does well with no fault. Cases are tried and reduced on these."""

    def nominal(self, count: int) -> list[int]:
        return [derive_seed("search", self.seed, "nominal", index) for index in range(count)]

    def fresh(self, space: FaultSpace, case: Case, purpose: str) -> list[int]:
        """Return seeds that have had no part in choosing this case or any other."""
        faults = str([str(fault) for fault in space.faults(case)])
        return [derive_seed("search", self.seed, purpose, faults, index) for index in range(self.confirm_episodes)]


class Investigator:
    """Tries cases, and reduces and confirms those that fail. It keeps one finding for each set of kinds of fault."""

    def __init__(self, space: FaultSpace, seeds: SearchSeeds, history: History, scheduler: Scheduler) -> None:
        self.space = space
        self.history = history
        self.confirmed: dict[Kinds, ConfirmedCase] = {}
        self.under_way: set[Kinds] = set()
        self.on_confirmed: Callable[[Kinds], None] = lambda kinds: None
        self._seeds = seeds
        self._scheduler = scheduler
        self._harmless: dict[Stress, list[AttemptResult]] = {}
        self._turns: dict[Case, int] = {}

    def is_taken(self, kinds: Kinds) -> bool:
        """Return whether a failure of these kinds is confirmed, or is being looked into."""
        return kinds in self.confirmed or kinds in self.under_way

    def screen(self, cases: Sequence[Case]) -> Job[None]:
        """Run the episode with which `try_case` would begin, for each case, and go no further."""
        yield [self._attempt(case, self._turn_of(case)) for case in cases]

    def try_case(self, case: Case) -> Job[None]:
        """Run one episode. If it fails in a way that is new, reduce the case and confirm it."""
        turn = self._turn_of(case)
        has_failed = yield from self._fails(case, turn)
        if not has_failed or self._is_explained(case):
            return
        case = yield from self._drop_needless_faults(case, turn)
        kinds = self.space.kinds(case)
        if self.is_taken(kinds):
            return
        self.under_way.add(kinds)
        try:
            yield from self._investigate(case, turn)
        finally:
            self.under_way.remove(kinds)

    def find_limit(self, stress: Stress, on_baseline: bool = False) -> Job[None]:
        """Find where one fault begins to fail, for the envelope. The first level to try is that of `stress`."""
        yield from self._bisect(stress, HARSHEST + 1, self._turn_of((stress,)), on_baseline)

    def is_harmless(self, stress: Stress) -> bool:
        """Return whether the fault has been shown to be harmless alone, at this level or a harsher one."""
        return any(harmless.covers(stress) for harmless in self._harmless) and not self._is_known_to_harm(stress)

    def _is_known_to_harm(self, stress: Stress) -> bool:
        """Return whether the fault has failed alone, where the checkpoint has never failed with no fault."""
        return self.history.fails_alone(stress) and not _failures(self.history.by_case[()])

    def _turn_of(self, case: Case) -> int:
        """Return which of the working seeds the case is first tried on. Each new case gets the next."""
        return self._turns.setdefault(case, len(self._turns))

    def _is_explained(self, case: Case) -> bool:
        """Return whether what is known already accounts for the case's failure."""
        if len(case) > 1:
            for stress in case:
                if self.is_taken(self.space.kinds((stress,))) and self.history.fails_alone(stress):
                    return True
        return any(_contains(case, confirmed.case) for confirmed in self.confirmed.values())

    def _investigate(self, case: Case, turn: int) -> Job[None]:
        """Reduce the case, and confirm the mildest form of it that fails again."""
        if len(case) == 1:
            [stress] = case
            lowest = yield from self._bisect(stress.at((stress.level - 1) // 2), stress.level, turn)
            mildest_first = [case_of(stress.at(level)) for level in range(lowest, HARSHEST + 1)]
        else:
            harmless_apart = yield from self._make_each_harmless(case, turn)
            if harmless_apart is None:
                return
            mildest_first = yield from self._lower_in_turn(harmless_apart, turn)

        last = len(mildest_first) - 1
        steps = sorted({min(step, last) for step in _STEPS_BACK})
        for step in steps:
            patience = _LAST_FORM_PATIENCE if step == steps[-1] else 0
            results = yield from self._confirm(mildest_first[step], patience)
            if results:
                self._keep(mildest_first[step], results)
                return

    def _keep(self, case: Case, results: list[AttemptResult]) -> None:
        alone = {}
        if len(case) > 1:
            for stress in case:
                tested = min(harmless for harmless in self._harmless if harmless.covers(stress))
                alone[tested] = self._harmless[tested]
        kinds = self.space.kinds(case)
        self.confirmed[kinds] = ConfirmedCase(case, results, alone, self._scheduler.episodes)
        self.on_confirmed(kinds)

    def _drop_needless_faults(self, case: Case, turn: int) -> Job[Case]:
        """Switch off, on the same seed, each fault without which the episode still fails. The mildest goes first."""
        for stress in sorted(case, key=lambda stress: stress.level):
            others = without(case, stress)
            if not others or (len(others) == 1 and self.is_harmless(others[0])):
                continue
            if (yield from self._fails(others, turn)):
                case = others
        return case

    def _make_each_harmless(self, case: Case, turn: int) -> Job[Case | None]:
        """Return the case with each fault at a level that is harmless alone, or None if it then no longer fails."""
        if not all(map(self.is_harmless, case)):  # That takes many episodes, which a fluke is not worth.
            fails_again = (yield from self._fails(case, turn + 1)) or (yield from self._fails(case, turn + 2))
            if not fails_again:
                return None
        for stress in case:
            others = without(case, stress)
            milder = stress
            while not (yield from self._test_harmless(milder)):
                if milder.level == 0 or stress.level - milder.level == _MOST_LEVELS_TO_HARMLESS:
                    return None
                milder = milder.at(milder.level - 1)
                if not (yield from self._fails(case_of(*others, milder), turn)):
                    return None
            case = case_of(*others, milder)
        return case

    def _test_harmless(self, stress: Stress) -> Job[bool]:
        """Return whether the fault alone fails on fresh seeds no more often than the checkpoint does with no fault."""
        if self.is_harmless(stress):
            return True
        if self._is_known_to_harm(stress):
            return False
        nominal = self.history.by_case[()]
        allowed = math.ceil(self._seeds.confirm_episodes * _failures(nominal) / len(nominal))
        attempts = [Attempt((stress,), seed) for seed in self._seeds.fresh(self.space, (stress,), "alone")]
        results: list[AttemptResult] = []
        while len(results) < len(attempts):
            results += yield attempts[len(results) : 2 * len(results) + 1]  # One, then two, then four.
            if sum(not result.passed for result in results) > allowed:
                return False
        self._harmless[stress] = results
        return True

    def _bisect(self, first: Stress, failing: int, turn: int, on_baseline: bool = False) -> Job[int]:
        """Return the lowest level at which one fault fails, given a level at which it is known to."""
        passing = -1
        level = first.level
        while failing - passing > 1:
            if (yield from self._fails(case_of(first.at(level)), turn, on_baseline)):
                failing = level
            else:
                passing = level
            level = (passing + failing) // 2
        return failing

    def _lower_in_turn(self, case: Case, turn: int) -> Job[list[Case]]:
        """Lower each fault in turn for as long as the case fails. Return each case that did, the mildest first."""
        failing = [case]
        settled: set[int] = set()
        while len(settled) < len(case):
            for stress in failing[-1]:
                if stress.axis in settled:
                    continue
                milder = case_of(*without(failing[-1], stress), stress.at(max(stress.level - _LOWERING_STEP, 0)))
                if stress.level > 0 and (yield from self._fails(milder, turn)):
                    failing.append(milder)
                else:
                    settled.add(stress.axis)
        return failing[::-1]

    def _confirm(self, case: Case, patience: int) -> Job[list[AttemptResult] | None]:
        """Run fresh seeds until enough have failed, and return their results. Return None if the case is given up.

        It is given up once too few seeds are left, or once its passes outnumber its failures by more than `patience`.
        So a case is confirmed only if it would be after all of the seeds.
        """
        attempts = [Attempt(case, seed) for seed in self._seeds.fresh(self.space, case, "confirm")]
        needed = self._failures_to_confirm()
        results: list[AttemptResult] = []
        while _failures(results) < needed:
            missing = needed - _failures(results)
            lead = len(results) - 2 * _failures(results)
            if lead > patience or len(results) + missing > len(attempts):
                return None
            count = min(missing, patience - lead + 1)  # No fewer episodes could end it either way.
            results += yield attempts[len(results) : len(results) + count]
        return results

    def _failures_to_confirm(self) -> int:
        """Return the fewest that are half of the fresh episodes, and more than with no fault by Fisher's exact test."""
        episodes = self._seeds.confirm_episodes
        nominal = self.history.by_case[()]
        nominal_not_passed = sum(not result.passed for result in nominal)
        for failures in range(math.ceil(episodes / 2), episodes + 1):
            if fisher_test(failures, episodes, nominal_not_passed, len(nominal)) < SIGNIFICANCE:
                return failures
        return episodes + 1

    def _fails(self, case: Case, turn: int, on_baseline: bool = False) -> Job[bool]:
        [result] = yield [self._attempt(case, turn, on_baseline)]
        return result.failed

    def _attempt(self, case: Case, turn: int, on_baseline: bool = False) -> Attempt:
        working = self._seeds.working
        return Attempt(case, working[turn % len(working)], on_baseline)


def _failures(results: Sequence[AttemptResult]) -> int:
    return sum(result.failed for result in results)


def _contains(case: Case, part: Case) -> bool:
    """Return whether the case has each of the part's faults, at least as harsh."""
    return all(any(stress.covers(needed) for stress in case) for needed in part)
