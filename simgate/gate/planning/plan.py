"""The next steps for a decision's candidate, from the trials on record now."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import polars as pl

from simgate.gate.checks.trials import TrialChecks
from simgate.gate.history import History
from simgate.gate.planning.candidate import GOOD_CHANCE, SESSIONS, Forecast, PassChance
from simgate.gate.planning.simulator import validation
from simgate.gate.sheets import committed_rules
from simgate.gate.trial_series import series_of, usable_trials
from simgate.gate.validity.records import TaskValidity
from simgate.policies.lineup import Lineup
from simgate.scenarios.draws import PAIRED
from simgate.scenarios.suite import Suite
from simgate.system.text import count, some
from simgate.workspace.settings import SUCCESS, Settings
from simgate.workspace.storage import RecordPart


class PlanStep(RecordPart):
    task: str
    checkpoint: str
    stratum: str
    trials: int
    purpose: str
    """`verdict`, or `simulator` for its level."""
    starts: tuple[int, ...] = ()
    """Where it matters which they are: their places."""


class TaskPlan(RecordPart):
    task: str
    steps: tuple[PlanStep, ...]
    chance: PassChance
    level_chance: float | None
    """That the steps for the simulator raise its level to `gate`."""
    advice: tuple[str, ...]


@dataclass(frozen=True)
class Planner:
    suite: Suite
    trials: pl.DataFrame
    history: History
    settings: Settings
    today: date
    assumed: float | None
    most: int
    sessions: int = SESSIONS

    def plan(self, lineup: Lineup, validity: TaskValidity, paired: pl.DataFrame) -> TaskPlan:
        """`paired` has the episodes that assist its trials. Synthetic trials count for nothing here."""
        rules, task, name = self.settings.gate.trials, lineup.task, lineup.candidate.name
        if validity.synthetic:
            blank = tuple(cell.model_copy(update={"real": (0, 0)}) for cell in validity.cells)
            validity = validity.model_copy(update={"level": "unknown", "cells": blank, "points": ()})
        forecast = self._forecast(lineup, validity, paired)
        needed, have = (
            rules.needed(forecast.checks.trusted),
            [int(p.fresh.sum()) for s in forecast.tried.values() for p in s.values()],
        )
        chance = (
            forecast.enough(max(needed, min(have)), self.most) if rules.bounds == "anytime" else forecast.chance(needed)
        )
        second_needed = rules.second_needed(forecast.checks.trusted)
        second = forecast.chance(second_needed) if second_needed else None
        if second and not chance.passes and chance.holds < 1:  # The first stage is over, or can no longer pass.
            chance, second = second, None
        missing = forecast.missing(chance.per_stratum) if chance.settles else {}
        steps = [
            PlanStep(
                task=task,
                checkpoint=name,
                stratum=stratum,
                trials=len(starts),
                purpose="verdict",
                starts=tuple(starts) if rules.bounds == "sim-assisted" else (),
            )
            for stratum, starts in missing.items()
            if starts
        ]
        advice = list(self._advice(forecast, chance, bool(steps), not any(have), second))
        others, level_chance = dict[str, list[str]](), 0.0
        if validity.level != "gate":
            others, level_chance = validation(validity, rules.per_stratum, self.settings.correlation)
            others.pop(name, None)
        steps += (
            PlanStep(task=task, checkpoint=other, stratum=stratum, trials=rules.per_stratum, purpose="simulator")
            for other, strata in others.items()
            for stratum in strata
        )
        if others:
            trials = count(sum(step.trials for step in steps if step.purpose == "simulator"), "trial")
            advice.append(
                f"With {trials} of {some(list(others))}, the simulator reaches the level `gate` with a chance of "
                f"{_about(level_chance)}. A candidate then takes {rules.per_stratum} trials in "
                "each stratum, and not "
                f"{rules.per_stratum_without_sim}."
            )
        return TaskPlan(
            task=task,
            steps=tuple(steps),
            chance=chance,
            level_chance=level_chance if others else None,
            advice=tuple(advice),
        )

    def _forecast(self, lineup: Lineup, validity: TaskValidity, paired: pl.DataFrame) -> Forecast:
        gate, task, sha256, entries = (
            self.settings.gate,
            lineup.task,
            lineup.candidate.sha256,
            self.suite.of_task(lineup.task),
        )
        trials = usable_trials(self.trials, task).filter(checkpoint_sha256=sha256, origin="real")
        tried = series_of(trials, entries, self.today, gate.trials, paired.filter(use=PAIRED))
        earlier = self.history.failed_looks(sha256, task, synthetic=False)
        checks = TrialChecks(
            gate,
            validity.level == "gate",
            earlier,
            len(lineup.candidate.tasks),
            False,
            committed_rules(trials, gate.trials),
        )
        cells = [c for c in validity.cells if c.checkpoint == lineup.candidate.name and validity.measure == SUCCESS]
        return Forecast(
            checks, tried, {cell.stratum: cell.sim[0] / cell.sim[1] for cell in cells}, self.assumed, self.sessions
        )

    def _advice(
        self, forecast: Forecast, chance: PassChance, more: bool, untried: bool, second: PassChance | None
    ) -> Iterator[str]:
        """`second` is the chance with a second stage, where that is still to come."""
        fixed = self.settings.gate.trials.bounds != "anytime"
        if more:
            yield (
                f"With {chance.per_stratum} in each stratum, the trials settle it with a chance of "
                f"{_about(chance.settles)}: they pass with {_about(chance.passes)}, "
                "and hold it with "
                f"{_about(chance.holds)}."
            )
            if second:
                yield (
                    f"If they leave it open, a second stage judges {second.per_stratum} in each stratum. "
                    f"One stage or the other passes with a chance of {_about(second.passes)}."
                )
            if untried and self.assumed is None:
                yield (
                    "With no real trial yet, those chances are a rough guess. --assume gives them for a rate "
                    "that you expect."
                )
        elif chance.settles:
            yield f"The trials on record {'pass' if chance.passes else 'hold it'}, so it needs no more."
        elif fixed:
            yield (
                "No further trial can pass it, since the count was fixed beforehand. Gate another "
                "checkpoint, and choose a larger count or `bounds: anytime` before its first trial."
            )
        else:
            yield f"Up to {self.most:,} trials in each stratum are unlikely to settle it."
        if (
            fixed
            and untried
            and (second or chance).settles < GOOD_CHANCE
            and self.settings.gate.trials.bounds == "fixed"
        ):
            better, key = (
                forecast.enough(chance.per_stratum, self.most),
                "per_stratum" if forecast.checks.trusted else "per_stratum_without_sim",
            )
            if better.settles > (second or chance).settles + 0.05:
                yield (
                    f"A count of {better.per_stratum} would settle it with "
                    f"{_about(better.settles)}. To take that, set "
                    f"gate.trials.{key} before the first trial."
                )


def _about(chance: float) -> str:
    return "under 1%" if chance < 0.01 else "over 99%" if chance > 0.99 else f"about {chance:.0%}"
