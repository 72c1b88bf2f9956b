"""Checks on the trials of a family of tasks: a bound on its mean, and a floor under each task and each stratum."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from simgate.gate.checks.check import Check, Status, TrialDesign, TrialQuestion
from simgate.gate.checks.trials import TrialChecks, TrialGoal, describe_sample, measured
from simgate.gate.families import Family, split_cell
from simgate.gate.floors import FloorFinding, FloorTest, judge_floor
from simgate.gate.trial_series import SeriesByMeasure
from simgate.gate.trial_tests import TrialSample, TrialTest, judge_trials
from simgate.system.text import count, percent
from simgate.workspace.settings import SUCCESS, TrialSettings

CELL_SCREEN_START = 4
"""Where a task has several strata, one of them is never screened alone on fewer trials than this."""

_STATUS_BY_FINDING: dict[FloorFinding, Status] = {
    "not flagged": "info",
    "flagged": "insufficient",
    "cleared": "pass",
    "under": "hold",
}


@dataclass(frozen=True)
class FloorGoal:
    """The cells whose mean must not be under the floor: a task's, a stratum's over all tasks, or a single one."""

    question: TrialQuestion
    task: str | None
    """None for a stratum over all the tasks that have it."""
    cells: tuple[str, ...]
    floor: float
    first_rounds: int
    """The trials in each cell from which the screen starts."""


@dataclass(frozen=True, kw_only=True)
class FamilyTrialChecks(TrialChecks):
    """The checks on a candidate's trials of one family. Its methods take the trials by measure and cell."""

    family: Family
    committed_family: Family | None = None
    """The family with the counts under which the candidate's trials were begun."""

    def checks(self, series: SeriesByMeasure) -> list[Check]:
        """Return the checks on the family's means, and those on the floors. Each names its task or its family."""
        family = self.family
        checks = [check.for_family(family.name, family.tasks) for check in super().checks(series)]
        for goal in self.floor_goals(series):
            check = self._floor_check(goal, self.floor_test(series, goal))
            if goal.task:
                checks.append(check.for_task(goal.task, show_task=self.task_count > 1))
            else:
                checks.append(check.for_family(family.name, family.tasks))
        return checks

    def goals(self, series: SeriesByMeasure) -> Iterator[TrialGoal]:
        """Yield a goal for each measure, on its mean over all the family's cells."""
        for measure, (threshold, _) in self.family.thresholds(self.settings.trials).items():
            cells = tuple(series[measure])
            where = f"Over {count(len(self.family.tasks), 'task')}"
            if len(cells) > len(self.family.tasks):
                where += f" and their {len(cells):,} strata"
            yield TrialGoal(
                name="trials" if measure == SUCCESS else f"score/{measure}",
                question=TrialQuestion(measure=measure),
                where=f"{where},",
                design=self._family_design(self.family, self.settings.trials, measure, cells),
                threshold=threshold,
            )

    def test(self, series: SeriesByMeasure, goal: TrialGoal) -> TrialTest:
        """Judge the family's mean. The trials must also pass any design under which they were begun or first judged."""
        begun_family = self.committed_family or self.family
        begun_rules = self.committed_settings or self.settings.trials
        begun_design = self._family_design(begun_family, begun_rules, goal.measure, goal.design.strata)
        judge = partial(
            judge_trials,
            series[goal.measure],
            goal.design,
            goal.threshold,
            confidences=(self.settings.confidence, self._hold_confidence(series)),
            is_success_rate=goal.measure == SUCCESS,
            followed_up=self._followed_up_cells(series, goal.measure),
        )
        return self._test_under_earlier_designs(judge, goal, begun_design)

    def floor_goals(self, series: SeriesByMeasure) -> Iterator[FloorGoal]:
        """Yield a goal for each task. With several strata, each of those has one too, and so has each cell."""
        for measure, (_, floor) in self.family.thresholds(self.settings.trials).items():
            if not floor:
                continue
            cells = series[measure]
            rounds = self._screen_start(len(cells))
            cells_by_task, cells_by_stratum = _group_cells(list(cells))
            for task, task_cells in cells_by_task.items():
                yield FloorGoal(TrialQuestion(measure=measure), task, task_cells, floor, rounds)
                if len(task_cells) == 1:
                    continue
                for cell in task_cells:
                    question = TrialQuestion(measure=measure, stratum=split_cell(cell)[1])
                    yield FloorGoal(question, task, (cell,), floor, max(rounds, CELL_SCREEN_START))
            for stratum, stratum_cells in cells_by_stratum.items():
                if 1 < len(stratum_cells) < len(cells):
                    yield FloorGoal(TrialQuestion(measure=measure, stratum=stratum), None, stratum_cells, floor, rounds)

    def floor_test(self, series: SeriesByMeasure, goal: FloorGoal) -> FloorTest:
        """Judge the trials against one floor."""
        return judge_floor(
            [series[goal.question.measure][cell] for cell in goal.cells],
            goal.floor,
            goal.first_rounds,
            correlation=self.settings.trials.session_correlation or 0.0,
            confidences=(self.settings.confidence, self._hold_confidence(series)),
        )

    def _screen_start(self, cells: int) -> int:
        """Return the trials in each cell from which a task can be flagged. A count that is raised does not delay it."""
        current = self.family.trial_rules(self.settings.trials, cells)
        begun = (self.committed_family or self.family).trial_rules(
            self.committed_settings or self.settings.trials, cells
        )
        return min(current.trials_needed(self.trusted), begun.trials_needed(self.trusted))

    def _family_design(self, family: Family, rules: TrialSettings, measure: str, cells: tuple[str, ...]) -> TrialDesign:
        return self._design(family.trial_rules(rules, len(cells)), measure, cells)

    def _hold_confidence(self, series: SeriesByMeasure) -> float:
        """Return the confidence that a hold needs. The family has its tasks' share of the risk of a false hold.

        A mean can hold twice. There is a floor for each task, and at most two more for each cell of several.
        """
        task_count = len(self.family.tasks)
        tests = 0
        for cells in series.values():
            has_one_stratum = len({split_cell(cell)[1] for cell in cells}) == 1
            tests += 2 + task_count + (0 if has_one_stratum else 2 * len(cells))
        return self.settings.hold_confidence(math.ceil(tests * self.task_count / task_count))

    def _followed_up_cells(self, series: SeriesByMeasure, measure: str) -> set[str]:
        """Return the cells whose further trials answer a flag on their task, and so do not stand for the family."""
        cells: set[str] = set()
        for goal in self.floor_goals(series):
            if goal.task and goal.question.measure == measure:
                values = [series[measure][cell].values for cell in goal.cells]
                has_further_trials = any(len(cell_values) > goal.first_rounds for cell_values in values)
                if has_further_trials and len(self.floor_test(series, goal).flagged_by):
                    cells.update(goal.cells)
        return cells

    def _floor_check(self, goal: FloorGoal, test: FloorTest) -> Check:
        measure = goal.question.measure
        stratum = goal.question.stratum
        rate, score = measured(test.sample, measure, self.settings.confidence)
        opening = f"In the stratum {stratum}, its" if stratum else "Its"
        return Check(
            name=f"floor/{measure}/{stratum}" if stratum else f"floor/{measure}",
            status=_STATUS_BY_FINDING[test.finding],
            reason=f"{opening} {self._describe_floor(goal, test)}.",
            rate=rate,
            score=score,
            threshold=goal.floor,
            question=goal.question,
            numbers={"cells": len(goal.cells), "screen_start": goal.first_rounds},
        )

    def _describe_floor(self, goal: FloorGoal, test: FloorTest) -> str:
        measure = goal.question.measure
        format_value = percent if measure == SUCCESS else "{:.3g}".format
        floor = f"the floor of {format_value(goal.floor)}"
        if not len(test.sample.values):
            return f"{self._trial_noun}s have yet to be run"
        trials = f"{self._trial_noun}s {describe_sample(test.sample, measure)}"
        if test.finding == "under":
            return f"{trials}, which shows it to be under {floor}"
        if test.finding == "not flagged":
            return f"{trials}, which raises no flag against {floor}"

        lower = format_value(test.sample.lower_bound(self.settings.confidence))
        if len(test.flagged_by) < len(test.sample.values):
            first = describe_sample(TrialSample(test.flagged_by, anytime=True), measure)
            flag = f"first {self._trial_noun}s {first}, which is under {floor}; all of them"
            trials = f"{flag} {describe_sample(test.sample, measure)}"
        else:
            trials += f", which is under {floor}"
        if test.finding == "cleared":
            return f"{trials}, which shows at least {lower}"
        return f"{trials}, so it needs more trials of its own, until they show it to be above that or under it"


def _group_cells(cells: Sequence[str]) -> tuple[Mapping[str, tuple[str, ...]], Mapping[str, tuple[str, ...]]]:
    """Group the cells by their task, and by their stratum."""
    by_task: dict[str, tuple[str, ...]] = {}
    by_stratum: dict[str, tuple[str, ...]] = {}
    for cell in cells:
        task, stratum = split_cell(cell)
        by_task[task] = (*by_task.get(task, ()), cell)
        by_stratum[stratum] = (*by_stratum.get(stratum, ()), cell)
    return by_task, by_stratum
