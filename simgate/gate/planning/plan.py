"""Plan the next trials for a decision's candidate, from the trials that are on record today."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import polars as pl

from simgate.gate.checks.trials import TrialChecks
from simgate.gate.history import History, hashes_in_trials
from simgate.gate.planning.forecast import DEFAULT_SESSIONS, GOOD_CHANCE, Forecast, PassChance
from simgate.gate.planning.simulator import plan_validation
from simgate.gate.sheets import committed_rules
from simgate.gate.trial_series import series_of, usable_trials
from simgate.gate.validity.records import TaskValidity
from simgate.policies.lineup import Lineup
from simgate.scenarios.draws import PAIRED
from simgate.scenarios.suite import Suite
from simgate.system.text import count, short_list
from simgate.workspace.settings import SUCCESS, Settings
from simgate.workspace.storage import RecordPart

FEW_TASKS = 3
"""With more tasks that are gated alone, a plan speaks of them together, and suggests no count for each."""
_WORTHWHILE_GAIN = 0.05
"""A larger count is suggested only if it raises the chance of settling the verdict by more than this."""


class PlanStep(RecordPart):
    """A number of trials to run, of one checkpoint in one stratum."""

    task: str
    checkpoint: str
    stratum: str
    trials: int
    purpose: str
    """`verdict` for the candidate's trials, `follow-up` for those of a family's flagged task, or `simulator` for trials
    that may raise the simulator's level."""
    starts: tuple[int, ...] = ()
    """The indices of the starts to run, if it matters which they are."""

    @property
    def is_of_candidate(self) -> bool:
        """Whether the verdict needs these trials."""
        return self.purpose != "simulator"


class TaskPlan(RecordPart):
    """The trials to run for one task, and what they are likely to show."""

    task: str
    steps: tuple[PlanStep, ...]
    chance: PassChance
    passes_later: float
    """The chance of a pass at the planned count, or at a second stage if one is still to follow."""
    level_chance: float | None
    """The chance that the steps for the simulator raise its level to `gate`."""
    has_trials: bool
    """Whether the candidate has any real trial of the task that still counts."""
    advice: tuple[str, ...]

    @property
    def name(self) -> str:
        """The name of the task."""
        return self.task


@dataclass(frozen=True)
class Planner:
    """Makes a plan for each of the candidate's tasks that is gated alone."""

    suite: Suite
    trials: pl.DataFrame
    history: History
    settings: Settings
    today: date
    assumed_rate: float | None
    """A true rate that the user takes for granted, in place of what the evidence suggests."""
    max_per_stratum: int
    """The largest number of trials in each stratum that a plan considers."""
    sessions: int = DEFAULT_SESSIONS

    def plan(self, lineup: Lineup, validity: TaskValidity, paired: pl.DataFrame) -> TaskPlan:
        """Plan one task. `paired` has the episodes that assist its trials. Synthetic trials count for nothing here."""
        if validity.synthetic:
            validity = without_trials(validity)
        forecast = self._forecast(lineup, validity, paired)
        fresh_counts = [
            int(trials.fresh.sum()) for by_stratum in forecast.series.values() for trials in by_stratum.values()
        ]
        chance, second_stage = self._next_stages(forecast, fresh_counts)
        verdict_steps = self._verdict_steps(lineup, forecast, chance)

        has_trials = any(fresh_counts)
        if verdict_steps:
            advice = list(self._describe_chances(chance, second_stage))
        else:
            advice = [self._why_no_more_trials(chance)]
        tasks_alone = [task for task in lineup.candidate.tasks if not self.settings.gate.family_of(task)]
        if not has_trials and self.settings.gate.trials.bounds == "fixed" and len(tasks_alone) <= FEW_TASKS:
            advice += self._suggest_larger_count(forecast, chance, second_stage)

        simulator_steps, level_chance = self._simulator_steps(lineup, validity)
        if simulator_steps:
            advice.append(self._describe_validation(simulator_steps, level_chance))
        return TaskPlan(
            task=lineup.task,
            steps=(*verdict_steps, *simulator_steps),
            chance=chance,
            passes_later=max(chance.passes, (second_stage or chance).passes),
            level_chance=level_chance if simulator_steps else None,
            has_trials=has_trials,
            advice=tuple(advice),
        )

    def _forecast(self, lineup: Lineup, validity: TaskValidity, paired: pl.DataFrame) -> Forecast:
        gate = self.settings.gate
        candidate = lineup.candidate
        trials = usable_trials(self.trials, lineup.task).filter(checkpoint_sha256=candidate.sha256, origin="real")
        series = series_of(trials, self.suite.of_task(lineup.task), self.today, gate.trials, paired.filter(use=PAIRED))
        checks = TrialChecks(
            settings=gate,
            trusted=validity.level == "gate",
            earlier_designs=self.history.designs_not_passed(
                hashes_in_trials(candidate.sha256, trials), lineup.task, synthetic=False
            ),
            task_count=len(candidate.tasks),
            synthetic=False,
            committed_settings=committed_rules(trials, gate.trials),
        )
        sim_success = {}
        for cell in validity.cells:
            if cell.checkpoint == candidate.name and validity.measure == SUCCESS:
                successes, episodes = cell.sim
                sim_success[cell.stratum] = successes / episodes
        seed = candidate.tasks.index(lineup.task)
        return Forecast(checks, series, sim_success, self.assumed_rate, self.sessions, seed)

    def _next_stages(self, forecast: Forecast, fresh_counts: list[int]) -> tuple[PassChance, PassChance | None]:
        """Return the chances at the count to run up to, and at the second stage if that is still to follow."""
        rules = self.settings.gate.trials
        needed = rules.trials_needed(forecast.checks.trusted)
        if rules.bounds == "anytime":
            first_stage = forecast.find_sufficient_count(max(needed, min(fresh_counts)), self.max_per_stratum)
        else:
            first_stage = forecast.chance(needed)
        second_needed = rules.second_stage_trials(forecast.checks.trusted)
        if not second_needed:
            return first_stage, None
        second_stage = forecast.chance(second_needed)
        if not first_stage.passes and first_stage.holds < 1:  # The first stage is over, or can no longer pass.
            return second_stage, None
        return first_stage, second_stage

    def _verdict_steps(self, lineup: Lineup, forecast: Forecast, chance: PassChance) -> list[PlanStep]:
        """Return the candidate's missing trials, or none if they could not settle the verdict."""
        if not chance.settles:
            return []
        is_sim_assisted = self.settings.gate.trials.bounds == "sim-assisted"
        return [
            PlanStep(
                task=lineup.task,
                checkpoint=lineup.candidate.name,
                stratum=stratum,
                trials=len(starts),
                purpose="verdict",
                starts=tuple(starts) if is_sim_assisted else (),
            )
            for stratum, starts in forecast.missing_starts(chance.per_stratum).items()
            if starts
        ]

    def _simulator_steps(self, lineup: Lineup, validity: TaskValidity) -> tuple[list[PlanStep], float]:
        """Return trials of other checkpoints that could raise the simulator to `gate`, and the chance that they do."""
        if validity.level == "gate":
            return [], 0.0
        per_stratum = self.settings.gate.trials.per_stratum
        strata_by_checkpoint, level_chance = plan_validation(validity, per_stratum, self.settings.correlation)
        strata_by_checkpoint.pop(lineup.candidate.name, None)
        steps = [
            PlanStep(task=lineup.task, checkpoint=checkpoint, stratum=stratum, trials=per_stratum, purpose="simulator")
            for checkpoint, strata in strata_by_checkpoint.items()
            for stratum in strata
        ]
        return steps, level_chance

    def _describe_chances(self, chance: PassChance, second_stage: PassChance | None) -> Iterator[str]:
        yield (
            f"With {chance.per_stratum} in each stratum, the trials settle the verdict with a chance of "
            f"{about(chance.settles)}: {about(chance.passes)} for a pass, and {about(chance.holds)} for a hold."
        )
        if second_stage:
            yield (
                f"If they leave it open, a second stage judges {second_stage.per_stratum} in each stratum. "
                f"One stage or the other passes with a chance of {about(second_stage.passes)}."
            )

    def _why_no_more_trials(self, chance: PassChance) -> str:
        if chance.settles:
            result = "pass" if chance.passes else "hold it"
            return f"The trials on record {result}, so it needs no more."
        if self.settings.gate.trials.bounds == "anytime":
            return f"Up to {self.max_per_stratum:,} trials in each stratum are unlikely to settle the verdict."
        return (
            "No further trial can pass it, since the count was fixed beforehand. Gate another "
            "checkpoint, and choose a larger count or `bounds: anytime` before its first trial."
        )

    def _suggest_larger_count(
        self, forecast: Forecast, chance: PassChance, second_stage: PassChance | None
    ) -> Iterator[str]:
        """Suggest a larger fixed count if the present one is unlikely to settle the verdict."""
        settles = (second_stage or chance).settles
        if settles >= GOOD_CHANCE:
            return
        larger = forecast.find_sufficient_count(chance.per_stratum, self.max_per_stratum)
        if larger.settles > settles + _WORTHWHILE_GAIN:
            key = "per_stratum" if forecast.checks.trusted else "per_stratum_without_sim"
            yield (
                f"A count of {larger.per_stratum} would settle the verdict with a chance of {about(larger.settles)}. "
                f"To use it, set gate.trials.{key} before the first trial."
            )

    def _describe_validation(self, steps: list[PlanStep], level_chance: float) -> str:
        rules = self.settings.gate.trials
        trials = sum(step.trials for step in steps)
        checkpoints = list(dict.fromkeys(step.checkpoint for step in steps))
        return (
            f"With {count(trials, 'trial')} of {short_list(checkpoints)}, "
            f"the simulator reaches the level `gate` with a "
            f"chance of {about(level_chance)}. A candidate then needs {rules.per_stratum} trials in each stratum, "
            f"and not {rules.per_stratum_without_sim}."
        )


def without_trials(validity: TaskValidity) -> TaskValidity:
    """Return a copy that has the simulator's results and no trials."""
    cells = tuple(cell.model_copy(update={"real": (0, 0)}) for cell in validity.cells)
    return validity.model_copy(update={"level": "unknown", "cells": cells, "points": (), "synthetic": False})


def about(chance: float) -> str:
    """Put a chance into words that claim no more precision than a forecast has."""
    if chance < 0.01:
        return "under 1%"
    if chance > 0.99:
        return "over 99%"
    return f"about {chance:.0%}"
