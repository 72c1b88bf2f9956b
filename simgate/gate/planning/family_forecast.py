"""Forecast how a family's trials end. The gate's own tests judge each possible future, and say what it still lacks."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.gate.checks.families import FamilyTrialChecks, FloorGoal
from simgate.gate.checks.trials import TrialGoal
from simgate.gate.families import split_cell
from simgate.gate.floors import FloorFinding
from simgate.gate.planning.forecast import DEFAULT_SESSIONS, FUTURES, beta_prior
from simgate.gate.planning.order import session_indices
from simgate.gate.trial_series import SeriesByMeasure, TrialSeries
from simgate.stats import partial_pooling
from simgate.workspace.settings import SUCCESS
from simgate.workspace.storage import RecordPart

LATER_SHEETS = 2
"""How many sheets after the next one a forecast follows."""
_FIRST_FOLLOW_UP = 20
"""The trials up to which a flagged task is first followed. Each further follow-up doubles them."""
_FAMILY_SCORES_WEIGHT = 4
"""When a cell's coming scores are drawn, those of the whole family count as this many of its own."""


class FamilyChance(RecordPart):
    """The chances that the checks on a family's trials pass or hold, once the planned trials have been run."""

    passes: float
    holds: float
    flags: float
    """The chance that some task or stratum is left with a flag to answer."""
    passes_later: float
    """The chance that they pass by the end of two more sheets, with a second stage or with follow-ups."""


@dataclass(frozen=True)
class Outlook:
    """Where a family's trials stand, and which are to be run next."""

    state: Literal["pass", "hold", "open", "stuck"]
    """`stuck` means that they neither pass nor hold, and that no further trial would pass them."""
    missing: Mapping[str, int] = field(default_factory=dict)
    """The number of further trials, for each cell that needs any."""
    flags: tuple[FloorGoal, ...] = ()

    @property
    def flagged_tasks(self) -> list[str]:
        """The tasks that need trials of their own."""
        return sorted({goal.task for goal in self.flags if goal.task})


@dataclass(frozen=True)
class FamilyForecast:
    """A forecast of the checks on one family's trials, given the trials so far."""

    checks: FamilyTrialChecks
    series: SeriesByMeasure
    """The candidate's trials so far, by measure and cell."""
    sim_success: float | None
    """The candidate's mean success rate in the simulator, over the cells."""
    max_per_cell: int
    """The count beyond which no cell is followed."""
    assumed_rate: float | None = None
    sessions: int = DEFAULT_SESSIONS
    seed: int = 0
    futures: int = FUTURES

    @cached_property
    def outlook(self) -> Outlook:
        """Where the trials on record stand."""
        return self._judge(self.series)

    def chance(self) -> FamilyChance:
        """Estimate how the checks end after the trials that are now missing, and after those that may follow."""
        rng = np.random.default_rng(self.seed)
        true_rates = {measure: self._draw_true_rates(measure, rng) for measure in self.series}
        after_next = []
        in_the_end = []
        for future in range(self.futures):
            rates = {measure: draws[future] for measure, draws in true_rates.items()}
            outlooks = list(self._follow(rates, rng)) or [self.outlook]
            after_next.append(outlooks[0])
            in_the_end.append(outlooks[-1])
        return FamilyChance(
            passes=sum(outlook.state == "pass" for outlook in after_next) / self.futures,
            holds=sum(outlook.state == "hold" for outlook in after_next) / self.futures,
            flags=sum(bool(outlook.flags) for outlook in after_next) / self.futures,
            passes_later=sum(outlook.state == "pass" for outlook in in_the_end) / self.futures,
        )

    @cached_property
    def _goals(self) -> list[TrialGoal]:
        return list(self.checks.goals(self.series))

    @cached_property
    def _floor_goals(self) -> list[FloorGoal]:
        return list(self.checks.floor_goals(self.series))

    def _follow(self, rates: Mapping[str, Floats], rng: np.random.Generator) -> Iterator[Outlook]:
        """Run one sheet after another under these true rates, and yield where the trials stand after each."""
        series = self.series
        outlook = self.outlook
        for sheet in range(1 + LATER_SHEETS):
            if outlook.state != "open":
                return
            sessions = self._sessions_by_cell(outlook, sheet)
            series = {
                measure: self._extend(measure, cells, sessions, rates[measure], rng)
                for measure, cells in series.items()
            }
            outlook = self._judge(series)
            yield outlook

    def _judge(self, series: SeriesByMeasure) -> Outlook:
        floor_findings = [(goal, self._floor_finding(series, goal)) for goal in self._floor_goals]
        findings = [(goal, self.checks.test(series, goal).finding) for goal in self._goals]
        if any(finding in ("miss", "under") for _, finding in (*findings, *floor_findings)):
            return Outlook("hold")
        flags = tuple(goal for goal, finding in floor_findings if finding == "flagged")

        wanted = [self._wanted_for_mean(series, goal, finding) for goal, finding in findings if finding != "pass"]
        wanted += [self._wanted_for_flag(series, goal) for goal in flags]
        if not wanted:
            return Outlook("pass")
        if not all(wanted):
            return Outlook("stuck", flags=flags)
        missing: dict[str, int] = {}
        for counts in wanted:
            missing |= {cell: max(count, missing.get(cell, 0)) for cell, count in counts.items()}
        return Outlook("open", missing, flags)

    def _floor_finding(self, series: SeriesByMeasure, goal: FloorGoal) -> FloorFinding:
        cells = series[goal.question.measure]
        if all(cells[cell].values.min(initial=1.0) >= goal.floor for cell in goal.cells):
            return "not flagged"  # Most tasks have no failure, and their test would take most of a forecast's time.
        return self.checks.floor_test(series, goal).finding

    def _wanted_for_mean(self, series: SeriesByMeasure, goal: TrialGoal, finding: str) -> dict[str, int]:
        """Return the trials that a mean which has not passed needs next. There are none if it cannot pass."""
        fresh = {cell: int(trials.fresh.sum()) for cell, trials in series[goal.measure].items()}
        if finding == "too few":
            return _shortfalls(fresh, goal.design.needed)
        if finding == "second stage":
            return _shortfalls(fresh, goal.design.second_needed)
        if finding == "not shown" and goal.design.bounds == "anytime":
            return _shortfalls(fresh, min(math.ceil(1.5 * min(fresh.values())), self.max_per_cell))
        return {}

    def _wanted_for_flag(self, series: SeriesByMeasure, goal: FloorGoal) -> dict[str, int]:
        """Return the trials of a flag's next follow-up. There are none once its cells have their greatest count."""
        counts = {cell: len(series[goal.question.measure][cell].values) for cell in goal.cells}
        rounds = min(counts.values())
        target = math.ceil(_FIRST_FOLLOW_UP / len(counts))
        while target <= rounds:
            target *= 2
        return _shortfalls(counts, min(target, self.max_per_cell))

    def _sessions_by_cell(self, outlook: Outlook, sheet: int) -> dict[str, Ints]:
        """Return the session of each coming trial, as a sheet divides them. Those on record have positive numbers."""
        flagged_tasks = outlook.flagged_tasks
        samples = defaultdict(list)
        for cell in outlook.missing:
            task, _ = split_cell(cell)
            samples[task if task in flagged_tasks else None].append(cell)

        sessions: dict[str, Ints] = {}
        for cells in samples.values():
            ends = np.cumsum([outlook.missing[cell] for cell in cells])
            numbers = -1 - sheet * self.sessions - session_indices(ends[-1], self.sessions)
            sessions |= {
                cell: numbers[end - outlook.missing[cell] : end] for cell, end in zip(cells, ends, strict=True)
            }
        return sessions

    def _extend(
        self,
        measure: str,
        cells: Mapping[str, TrialSeries],
        sessions: Mapping[str, Ints],
        rates: Floats,
        rng: np.random.Generator,
    ) -> dict[str, TrialSeries]:
        """Return one measure's trials, followed by a random trial for each of the coming ones."""
        family_scores = self._draw_family_scores(measure, rng)
        extended = dict(cells)
        for (cell, trials), rate in zip(cells.items(), rates, strict=True):
            if cell not in sessions:
                continue
            size = len(sessions[cell])
            if family_scores is None:
                values = (rng.random(size) < rate).astype(np.float64)
            else:
                pool = [*trials.values[trials.fresh], *rng.choice(family_scores, _FAMILY_SCORES_WEIGHT)]
                values = rng.choice(pool, size)
            extended[cell] = replace(
                trials,
                values=np.concatenate([trials.values, values]),
                fresh=np.concatenate([trials.fresh, np.ones(size, dtype=bool)]),
                starts=np.concatenate([trials.starts, np.full(size, -1)]),
                sessions=np.concatenate([trials.sessions, sessions[cell]]),
            )
        return extended

    def _draw_family_scores(self, measure: str, rng: np.random.Generator) -> Floats | None:
        """Resample the family's scores, with one at either end of the scale. Return None to draw by a rate instead."""
        if measure == SUCCESS or self.assumed_rate is not None:
            return None
        observed = np.concatenate([trials.values[trials.fresh] for trials in self.series[measure].values()])
        if not len(observed):
            return None
        return rng.choice([*observed, 0.0, 1.0], len(observed) + 2)

    def _draw_true_rates(self, measure: str, rng: np.random.Generator) -> Floats:
        """Draw each cell's true rate for each future. The shape is (futures, cells)."""
        observed = [trials.values[trials.fresh] for trials in self.series[measure].values()]
        if self.assumed_rate is not None:
            return np.full((self.futures, len(observed)), self.assumed_rate)
        successes = np.array([values.sum() for values in observed])
        trials = np.array([len(values) for values in observed], dtype=float)
        prior = beta_prior(self.sim_success if measure == SUCCESS else None, self.checks.trusted)
        return partial_pooling.draw_rates(successes, trials, prior, self.futures, rng)


def _shortfalls(counts: Mapping[str, int], target: int) -> dict[str, int]:
    return {cell: target - count for cell, count in counts.items() if count < target}
