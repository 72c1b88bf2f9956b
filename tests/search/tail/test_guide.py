"""The search's method, on landscapes whose failures are known. The faults are the UR3's, and nothing is simulated."""

import random
from collections import Counter
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simgate.scenarios.fault_specs import parse_faults, write_faults
from simgate.search.candidate_causes import plausible_causes
from simgate.search.tail.envelope import envelope_rows
from simgate.search.tail.guide import Guide
from simgate.search.tail.history import History
from simgate.search.tail.investigation import Investigator, SearchSeeds
from simgate.search.tail.jobs import AttemptResult, Scheduler
from simgate.search.tail.space import HARSHEST, FaultSpace, Stress
from simgate.tasks.registry import tasks_of
from simgate.workspace.settings import ExpandSettings
from tests.support.workspaces import TASK, checkout

WORKING_SEEDS = range(16)
FAILED = AttemptResult(nearness=1.0, mode="fall")


@cache
def ur3_space():
    task = tasks_of(checkout())[TASK]
    return FaultSpace(task.spec, plausible_causes(task, ExpandSettings()))


class Search:
    """Searches a landscape, which takes the levels by kind of fault and a seed, and returns a load. 1 is a failure."""

    def __init__(self, landscape, budget, seed=0, nominal_failures=0):
        self.space = ur3_space()
        self.attempts = []
        self.history = History()
        for index in WORKING_SEEDS:
            self.history.add((), FAILED if index < nominal_failures else AttemptResult())
        self._landscape = landscape
        scheduler = Scheduler(self._run, budget, most_jobs=12)
        investigator = Investigator(self.space, SearchSeeds(seed, 8, WORKING_SEEDS), self.history, scheduler)
        guide = Guide(investigator, scheduler, random.Random(seed))
        scheduler.work_through([guide.screen()], self._record)
        scheduler.work(guide.next_job, self._record)
        self.investigator = investigator
        self.confirmed = investigator.confirmed
        self.levels = [self._levels(confirmed.case) for confirmed in self.confirmed.values()]

    def _levels(self, case):
        return Counter({self.space.kind(stress.axis): stress.level for stress in case})

    def _run(self, attempts):
        self.attempts += attempts
        loads = [self._landscape(self._levels(attempt.case), attempt.seed) for attempt in attempts]
        if None in loads:
            return [AttemptResult(error="diverged") if load is None else AttemptResult(load) for load in loads]
        return [FAILED if load >= 1 else AttemptResult(load) for load in loads]

    def _record(self, attempt, result):
        self.history.add(attempt.case, result)


def test_a_single_fault_is_reduced_to_the_mildest_level_that_fails_and_the_envelope_brackets_it():
    search = Search(lambda levels, seed: levels["jitter"] / 9, budget=120)
    assert search.levels == [{"jitter": 9}]

    [axis] = search.space.axes_by_kind["jitter"]
    weakest = envelope_rows(search.space, search.history, History())[0]
    assert weakest.label == "jitter on action: seconds"
    assert weakest.candidate.takes.strength == search.space.strength(Stress(axis, 8))
    assert weakest.candidate.fails.strength == search.space.strength(Stress(axis, 9))


@pytest.mark.parametrize("seed", range(3))
def test_nearness_leads_to_the_one_pair_of_hundreds_that_fails(seed):
    search = Search(lambda levels, seed: (levels["payload"] + levels["backlash"]) / 22, budget=150, seed=seed)
    [levels] = search.levels
    assert levels.keys() == {"payload", "backlash"}
    assert levels.total() in (22, 23)

    [confirmed] = search.confirmed.values()
    assert [sum(result.passed for result in results) for results in confirmed.alone.values()] == [8, 8]


def test_three_faults_are_combined_where_no_two_fail():
    search = Search(lambda levels, seed: (levels["payload"] + levels["backlash"] + levels["jitter"]) / 31, budget=250)
    assert [levels.keys() for levels in search.levels] == [{"payload", "backlash", "jitter"}]


def test_a_failure_in_the_middle_of_a_range_is_found():
    search = Search(lambda levels, seed: float(4 <= levels["jitter"] <= 9) or 0.01 * levels["jitter"], budget=250)
    assert search.levels == [{"jitter": 4}]


def test_a_fault_that_fails_now_and_then_is_in_no_combination_at_that_level():
    def landscape(levels, seed):
        is_unlucky = random.Random(seed).random() < 0.6
        return 1.0 if levels["jitter"] >= 12 and is_unlucky else 0.05 * levels["jitter"]

    search = Search(landscape, budget=300)
    assert [levels.keys() for levels in search.levels] == [{"jitter"}]


def test_what_fails_only_on_the_seeds_of_the_search_is_not_confirmed():
    search = Search(lambda levels, seed: float(levels["jitter"] > 5 and seed in WORKING_SEEDS), budget=150)
    assert any(attempt.seed not in WORKING_SEEDS for attempt in search.attempts)
    assert not search.confirmed


@pytest.mark.parametrize(("nominal_failures", "episodes"), [(0, [4]), (2, [5]), (5, [7]), (11, [])])
def test_a_confirmation_ends_once_it_would_be_significant_even_if_all_other_seeds_passed(nominal_failures, episodes):
    search = Search(lambda levels, seed: levels["jitter"] / 9, budget=80, nominal_failures=nominal_failures)
    assert [len(confirmed.results) for confirmed in search.confirmed.values()] == episodes


def test_a_fault_is_no_longer_harmless_once_it_has_failed_alone():
    search = Search(lambda levels, seed: (levels["payload"] + levels["backlash"]) / 22, budget=150)
    [confirmed] = search.confirmed.values()
    stress = next(iter(confirmed.alone))
    assert search.investigator.is_harmless(stress)
    search.history.add((stress.at(stress.level - 1),), FAILED)
    assert not search.investigator.is_harmless(stress)


def test_an_error_is_neither_a_failure_nor_something_that_the_checkpoint_takes():
    search = Search(lambda levels, seed: None if levels["jitter"] else 0.0, budget=100)
    [row] = [row for row in envelope_rows(search.space, search.history, History()) if row.fault == "jitter"]
    assert not search.confirmed
    assert row.candidate.takes is None and row.candidate.fails is None


@settings(max_examples=12, deadline=None, derandomize=True)
@given(budget=st.integers(1, 200), seed=st.integers(0, 1000))
def test_no_episode_runs_twice_or_beyond_the_budget_and_each_confirmation_has_seeds_of_its_own(budget, seed):
    def landscape(levels, episode_seed):
        return sum(levels.values()) / 14 * random.Random(episode_seed).uniform(0.8, 1.2)

    search = Search(landscape, budget, seed)
    assert len(set(search.attempts)) == len(search.attempts) <= budget
    fresh_seeds = [attempt.seed for attempt in search.attempts if attempt.seed not in WORKING_SEEDS]
    assert len(set(fresh_seeds)) == len(fresh_seeds)
    for confirmed in search.confirmed.values():
        assert sum(result.failed for result in confirmed.results) == 4
        assert confirmed.results[-1].failed and len(confirmed.results) <= 8


def test_every_case_is_a_valid_scenario_and_the_levels_span_the_plausible_range():
    space = ur3_space()
    rng = random.Random(0)
    for _ in range(200):
        faults = space.faults(space.random_case(rng))
        assert parse_faults(write_faults(faults), space.task) == faults

    [friction] = space.axes_by_kind["friction"]
    assert [space.strength(Stress(friction, level)) for level in (0, HARSHEST)] == [0.4, 0.05]
