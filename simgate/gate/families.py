"""Families of tasks, which share one sample of real trials. docs/families.md has the rules.

A cell is one stratum of one task. A family's sample has the same number of trials from each of its cells.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date

import polars as pl

from simgate.errors import InputError, suggest
from simgate.gate.trial_series import SeriesByMeasure, TrialSeries, series_of, with_session_numbers
from simgate.rollout.table import EPISODES
from simgate.scenarios.suite import Suite
from simgate.workspace.settings import SUCCESS, FamilySettings, GateSettings, TrialSettings, matches_task


@dataclass(frozen=True)
class Family:
    """A family of params.yaml, with those of the candidate's tasks that belong to it."""

    name: str
    tasks: tuple[str, ...]
    settings: FamilySettings

    def thresholds(self, rules: TrialSettings) -> dict[str, tuple[float, float]]:
        """Return, for each measure that is judged, the threshold on the family's mean and the floor of each task."""
        thresholds = dict(rules.thresholds)
        if SUCCESS in thresholds:
            least_mean = self.settings.success_at_least
            floor = self.settings.floor
            thresholds[SUCCESS] = (
                rules.success_at_least if least_mean is None else least_mean,
                rules.stratum_success_at_least if floor is None else floor,
            )
        return thresholds

    def trial_rules(self, rules: TrialSettings, cells: int) -> TrialSettings:
        """Return the rules for trials with the family's counts, which are then those for each of its cells.

        A cell never needs more trials than it would if its task were gated alone. The simulator does not assist the
        bounds, since that would take a thousand episodes for each cell.
        """
        with_sim = max(round(self.settings.trials / cells), 1)
        without_sim = max(round(self.settings.trials_without_sim / cells), 1)
        update = {
            "bounds": "fixed" if rules.bounds == "sim-assisted" else rules.bounds,
            "per_stratum": min(with_sim, rules.per_stratum),
            "per_stratum_without_sim": min(without_sim, rules.per_stratum_without_sim),
        }
        return rules.model_copy(update=update)


def families_of(tasks: Iterable[str], settings: GateSettings) -> list[Family]:
    """Return the families that have any of these tasks, in the order of their names."""
    members: dict[str, list[str]] = {}
    for task in sorted(tasks):
        name = settings.family_of(task)
        if name:
            members.setdefault(name, []).append(task)
    return [Family(name, tuple(members[name]), settings.families[name]) for name in sorted(members)]


def refuse_unclear_families(settings: GateSettings, known_tasks: Collection[str]) -> None:
    """Raise InputError unless each name and pattern stands for a task, and each task is in one family at most.

    A misspelt critical task would otherwise stay in its family, and lose its own bound unnoticed.
    """
    patterns_by_key = {f"families.{name}.tasks": family.tasks for name, family in settings.families.items()}
    patterns_by_key["critical_tasks"] = settings.critical_tasks
    for key, patterns in patterns_by_key.items():
        if patterns and all(pattern.startswith("!") for pattern in patterns):
            raise InputError(f"params.yaml: gate.{key}: that only leaves tasks out. Name some too, as with '*'.")
        for pattern in patterns:
            if not any(matches_task((pattern.removeprefix("!"),), task) for task in known_tasks):
                raise InputError(
                    f"params.yaml: gate.{key}: no task matches '{pattern}'. {suggest(pattern, known_tasks)}"
                )

    for task in known_tasks:
        if task in settings.families:
            raise InputError(f"params.yaml: gate.families: '{task}' is the name of a task. Give the family another.")
        names = [name for name, family in settings.families.items() if matches_task(family.tasks, task)]
        if len(names) > 1 and not matches_task(settings.critical_tasks, task):
            raise InputError(
                f"params.yaml: gate.families: the task {task} is in both {names[0]} and {names[1]}. Keep it in one."
            )


def cell_name(task: str, stratum: str) -> str:
    """Return the name of a cell, which is TASK/STRATUM."""
    return f"{task}/{stratum}"


def split_cell(cell: str) -> tuple[str, str]:
    """Return a cell's task and its stratum. A task's name has no slash."""
    task, _, stratum = cell.partition("/")
    return task, stratum


def family_series(
    trials: pl.DataFrame, family: Family, suite: Suite, today: date, rules: TrialSettings
) -> SeriesByMeasure:
    """Return a series for each measure in each cell. `trials` are the candidate's usable ones on the family's tasks."""
    trials = with_session_numbers(trials)  # One session may span several tasks.
    no_paired_episodes = EPISODES.of()
    series: dict[str, dict[str, TrialSeries]] = {measure: {} for measure in rules.thresholds}
    for task in family.tasks:
        task_series = series_of(trials.filter(task=task), suite.of_task(task), today, rules, no_paired_episodes)
        for measure, by_stratum in task_series.items():
            for stratum, stratum_series in by_stratum.items():
                series[measure][cell_name(task, stratum)] = stratum_series
    return series
