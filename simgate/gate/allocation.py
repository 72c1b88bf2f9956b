"""Choose the scenarios that get more episodes in the next round.

The choice looks at the outcomes so far. That is allowed, because a scenario that may stop has bounds that are valid at
every count.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from simgate.gate.interim_analyses import most_episodes, next_analysis_count
from simgate.gate.scenario_tests import ScenarioTests, overall_regression
from simgate.policies.lineup import Lineup
from simgate.scenarios.suite import Suite, SuiteEntry
from simgate.workspace.settings import GateSettings


class Step(NamedTuple):
    """More episodes for one scenario, up to its next interim analysis."""

    entry: SuiteEntry
    done: int
    target: int


def groups_that_run_together(suite: Suite, lineups: Sequence[Lineup], settings: GateSettings) -> list[list[Lineup]]:
    """Group the tasks whose rounds depend on each other: all that share a budget, or else those of each family."""
    if suite.episode_budget:
        return [list(lineups)]
    groups: dict[str, list[Lineup]] = {}
    for lineup in lineups:
        groups.setdefault(settings.family_of(lineup.task) or lineup.task, []).append(lineup)
    return list(groups.values())


class Allocation:
    """What the scenarios of some tasks have run, and what they should run next."""

    def __init__(self, suite: Suite, tasks: Sequence[ScenarioTests]) -> None:
        self._suite = suite
        self._tasks = tasks
        self._done: dict[str, int] = {}
        self._statuses: dict[str, str] = {}
        for tests in tasks:
            for entry in _simulated(tests):
                self._done[entry.scenario.id] = tests.analyses.requested_count(entry)
                self._statuses[entry.scenario.id] = tests.stopping_status(entry)

    @property
    def spent(self) -> int:
        """The candidate's episodes in the scenarios with thresholds."""
        return sum(self._done.values())

    @property
    def is_held(self) -> bool:
        """Whether a scenario holds the candidate, whatever the trials and the simulator's level turn out to be."""
        return "hold" in self._statuses.values()

    def next_counts(self) -> dict[str, int]:
        """Return the count at the next interim analysis, for each scenario that goes on.

        If the budget cannot pay for all of them, those that have run the fewest episodes go first.
        """
        steps = self.wanted_steps()
        if not self._suite.episode_budget:
            return {step.entry.scenario.id: step.target for step in steps}
        remaining = self._suite.episode_budget - self.spent
        counts = {}
        for step in sorted(steps, key=lambda step: step.done):
            cost = step.target - step.done
            if cost <= remaining:
                counts[step.entry.scenario.id] = step.target
                remaining -= cost
        return counts

    def wanted_steps(self) -> list[Step]:
        """Return a step for each scenario that more episodes could help to decide, whatever is left of the budget."""
        lagging = set(self._lagging_scenarios())
        only_suspects_go_on = bool(self._suite.episode_budget) and self.is_held
        steps = []
        for tests in self._tasks:
            for entry in _simulated(tests):
                done = self._done[entry.scenario.id]
                is_undecided = self._statuses[entry.scenario.id] == "insufficient"
                if only_suspects_go_on:
                    # The verdict is settled. More episodes only serve to name what else is wrong.
                    goes_on = is_undecided and done < entry.episodes and tests.looks_like_a_miss(entry)
                else:
                    goes_on = is_undecided or entry.scenario.id in lagging
                if goes_on and done < most_episodes(self._suite, entry):
                    steps.append(Step(entry, done, next_analysis_count(self._suite, entry, done)))
        return steps

    def _lagging_scenarios(self) -> Iterator[str]:
        """Yield the scenarios that must go on for an undecided overall regression.

        It takes the same count from every scenario, so those with the fewest must all go on. That is wasted once any
        of them holds the checkpoint.
        """
        pools: dict[str, list[ScenarioTests]] = {}
        for tests in self._tasks:
            if tests.has_baseline:
                pools.setdefault(tests.family or tests.task, []).append(tests)

        for pool in pools.values():
            entries = [entry for tests in pool for entry in _simulated(tests)]
            ids = [entry.scenario.id for entry in entries]
            if not ids or any(self._statuses[scenario] == "hold" for scenario in ids):
                continue
            fewest = min(self._done[scenario] for scenario in ids)
            all_can_go_on = all(most_episodes(self._suite, entry) > fewest for entry in entries)
            if all_can_go_on and overall_regression(pool).status == "insufficient":
                yield from (scenario for scenario in ids if self._done[scenario] == fewest)


def _simulated(tests: ScenarioTests) -> list[SuiteEntry]:
    return [entry for entry in tests.judged if not entry.imported]
