"""One search of one task, from its episodes with no fault to its confirmed cases."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from simgate.errors import InputError, SimgateError
from simgate.faults.on_mujoco import MujocoFault
from simgate.policies.checkpoints import Checkpoint
from simgate.rollout.loop.monitors import Outcome
from simgate.search.candidate_causes import distinct_causes, plausible_causes
from simgate.search.default_causes import largest_sensor_errors
from simgate.search.nearness import trace_of
from simgate.search.tail.envelope import weakest_axes
from simgate.search.tail.episodes import SearchEpisodes
from simgate.search.tail.guide import Guide
from simgate.search.tail.history import History
from simgate.search.tail.investigation import ConfirmedCase, Investigator, SearchSeeds
from simgate.search.tail.jobs import Attempt, AttemptResult, Job, Scheduler
from simgate.search.tail.space import HARSHEST, Case, FaultSpace, Stress
from simgate.system.hashing import derive_seed
from simgate.tasks.registry import Task
from simgate.workspace.settings import Settings

_NOMINAL_SHARE = 0.2
"""The most of the budget that goes to episodes with no fault."""
_HOPELESS_SHARE = 0.75
"""If this share of the episodes with no fault fails, that is the only finding."""
_LEAST_JOBS = 12
_EPISODES_FOR_ANOTHER_JOB = 100
"""A larger budget keeps more jobs under way, so that its batches are larger too."""
_COMPARISON_SHARE = 1.5
"""A comparison runs all of a finding's fresh seeds on the baseline, and the up to half that confirming left unrun."""
_BASELINE_LIMIT_EPISODES = 4
"""About what it takes to find how much of one fault the baseline takes."""
_BASELINE_ENVELOPE_SHARE = 0.12
"""The most of the budget that is put by for that."""


class Exploration:
    """The state of one search. Making one runs the episodes with no fault."""

    def __init__(
        self,
        episodes: SearchEpisodes,
        task: Task,
        candidate: Checkpoint,
        engine: str,
        settings: Settings,
        budget: int,
        seed: int,
    ) -> None:
        self._budget = budget
        self.rng = random.Random(derive_seed("search", seed, "guide"))
        self.history = History()
        self.baseline_history = History()
        self.baseline_results: dict[Case, list[AttemptResult]] = {}
        """By confirmed case: how the baseline did on the seeds that confirmed it."""

        seeds = SearchSeeds(seed, settings.search.confirm_episodes)
        nominal_seeds = seeds.nominal(min(2 * seeds.confirm_episodes, max(int(_NOMINAL_SHARE * budget), 1)))
        self.nominal, good_outcomes = episodes.calibrate(nominal_seeds)
        if all(result.error for result in self.nominal):
            raise SimgateError(f"Every episode of {candidate.name} ended in an error: {self.nominal[0].error}")
        working = [seed for seed, result in zip(nominal_seeds, self.nominal, strict=True) if result.passed]
        self._seeds = replace(seeds, working=working)

        self.space = _fault_space(task, candidate, engine, settings, good_outcomes)
        most_jobs = max(_LEAST_JOBS, budget // _EPISODES_FOR_ANOTHER_JOB)
        self.scheduler = Scheduler(partial(episodes.run, self.space), budget, most_jobs)
        for nominal_seed, result in zip(nominal_seeds, self.nominal, strict=True):
            self.scheduler.results[Attempt((), nominal_seed)] = result
            self.history.add((), result)
        self.investigator = Investigator(self.space, self._seeds, self.history, self.scheduler)

    @property
    def fails_with_no_fault(self) -> bool:
        """Whether the checkpoint fails so often as it is that no fault could be shown to matter."""
        failures = sum(result.failed for result in self.nominal)
        return failures >= _HOPELESS_SHARE * (failures + len(self._seeds.working))

    @property
    def findings(self) -> list[ConfirmedCase]:
        """The confirmed cases, in the order in which they were found."""
        if self.fails_with_no_fault:
            return [ConfirmedCase((), self.nominal, alone={}, episodes_spent=len(self.nominal))]
        return list(self.investigator.confirmed.values())

    def unconfirmed_kinds(self) -> list[str]:
        """Return the kinds of fault under which, alone, an episode failed, and that have no finding of their own."""
        return [
            kind
            for kind, axes in self.space.axes_by_kind.items()
            if frozenset([kind]) not in self.investigator.confirmed
            and any(any(self.history.failures_alone(axis)) for axis in axes)
        ]

    def explore(self, has_baseline: bool) -> None:
        """Spend the budget, but for what the baseline will need."""
        guide = Guide(self.investigator, self.scheduler, self.rng)
        for_envelope = min(
            _BASELINE_LIMIT_EPISODES * len(self.space.axes_by_kind), int(_BASELINE_ENVELOPE_SHARE * self._budget)
        )

        for_comparison = math.ceil(_COMPARISON_SHARE * self._seeds.confirm_episodes)

        def on_result(attempt: Attempt, result: AttemptResult) -> None:
            self.record(attempt, result)
            if has_baseline:
                findings = len(self.investigator.confirmed) + len(self.investigator.under_way)
                self.scheduler.reserved = for_envelope + findings * for_comparison

        self.scheduler.work_through([guide.screen()], on_result)
        self.scheduler.work(guide.next_job, on_result)

    def run_baseline(self) -> None:
        """Run the baseline on each confirmed case, and then find its limits where the candidate's are known."""
        self.scheduler.reserved = 0
        self.scheduler.work_through((self._compare(finding.case) for finding in self.findings), self.record)

        starts = [self._first_guess(axis) for axis in weakest_axes(self.space, self.history)]
        limits = (self.investigator.find_limit(stress, on_baseline=True) for stress in starts)
        self.scheduler.work_through(limits, self.record, _BASELINE_LIMIT_EPISODES)

    def record(self, attempt: Attempt, result: AttemptResult) -> None:
        history = self.baseline_history if attempt.on_baseline else self.history
        history.add(attempt.case, result)

    def _compare(self, case: Case) -> Job[None]:
        """Run both checkpoints on all of the case's fresh seeds. Fisher's test needs samples of a fixed size."""
        seeds = self._seeds.fresh(self.space, case, "confirm") if case else self._seeds.nominal(len(self.nominal))
        results = yield [Attempt(case, seed, on_baseline) for on_baseline in (False, True) for seed in seeds]
        self.baseline_results[case] = results[len(seeds) :]
        if case:
            confirmed = self.investigator.confirmed
            kinds = self.space.kinds(case)
            confirmed[kinds] = replace(confirmed[kinds], results=results[: len(seeds)])

    def _first_guess(self, axis: int) -> Stress:
        """Return the harshest level that the candidate takes, near which the baseline's limit is likely to be."""
        mildest_failure = min(self.history.failures_alone(axis), default=None)
        if mildest_failure:
            return mildest_failure.at(max(mildest_failure.level - 1, 0))
        return max(self.history.alone(axis)).at(HARSHEST)


def _fault_space(
    task: Task, candidate: Checkpoint, engine: str, settings: Settings, good_outcomes: Sequence[Outcome]
) -> FaultSpace:
    """Return the plausible faults that can reach the checkpoint. A sensor's errors are scaled by its usual readings."""
    spec = task.spec
    traces = [trace for trace in map(trace_of, good_outcomes) if trace]
    readings = {
        name: np.concatenate([trace[name] for trace in traces])
        for name in spec.observations
        if traces and all(name in trace for trace in traces)
    }
    causes = []
    for cause in distinct_causes(plausible_causes(task, settings.expand, largest_sensor_errors(readings)), spec):
        is_refused = engine == "isaaclab" and issubclass(spec.faults[cause.spec.name], MujocoFault)
        if not is_refused and spec.reaches(cause.spec.name, cause.spec.target, candidate.manifest.observation_names):
            causes.append(cause)
    if not causes:
        raise InputError(
            f"No plausible fault of {task.name} reaches {candidate.name}. Give some under `expand.plausible`."
        )
    return FaultSpace(spec, causes)
