"""The stored results of comparing the simulator with real trials, by task and by family of tasks."""

import operator
from typing import Literal

from pydantic import Field

from simgate.workspace.settings import SUCCESS
from simgate.workspace.storage import Record, RecordPart

Level = Literal["gate", "smoke-test", "unknown"]
"""How far the simulator is trusted. At `gate` it can hold a checkpoint on success, and fewer real trials are needed."""
Interval = tuple[float, float]
"""A two-sided 95% interval."""


class SimRealPoint(RecordPart):
    """One checkpoint's mean of the measure, on hardware and in the simulator."""

    policy: str
    real: float
    sim: float
    real_trials: int | None = None
    sim_trials: int | None = None


class StratumResult(RecordPart):
    """One checkpoint in one stratum. Each pair is the sum of the measure, and the count."""

    checkpoint: str
    stratum: str
    sim: tuple[float, int]
    real: tuple[float, int]
    """The count is 0 if the checkpoint has no trial in this stratum."""


class SelectionRegret(RecordPart):
    """What it would cost to choose a checkpoint by the simulator alone."""

    sim_best: tuple[str, ...]
    real_best: tuple[str, ...]
    cost: float
    """The best real result, minus the worst real result among the checkpoints that are best in the simulator."""
    reason: str


class LeaveOneOut(RecordPart):
    """The result with one checkpoint left out."""

    policy: str
    pearson: float | None
    mmrv: float | None
    level: Level
    """The level that the others would give, ignoring the setting `least_checkpoints`."""


class CalibrationBin(RecordPart):
    """The mean results of the points whose simulated value lies in one fifth of the scale."""

    sim: float
    real: float
    trials: int | None
    interval: Interval | None


class GapClue(RecordPart):
    """One observation that points to a category of sim-to-real gap."""

    source: Literal["stratum", "symptom", "failure mode", "incident", "parameter"]
    weight: float
    """Roughly the part of the gap that it could explain, as a share of all trials."""
    text: str


class GapCandidate(RecordPart):
    """One category of gap, such as timing or sensing, with its clues and the sum of their weights."""

    category: str
    weight: float
    clues: tuple[GapClue, ...]


class GapRanking(RecordPart):
    """The categories of gap, with the best supported first."""

    ranked: tuple[GapCandidate, ...]
    first: str | None
    """The category to fix first, or None if the data cannot tell."""
    reason: str


class TaskValidity(RecordPart):
    """How well the simulator predicts the real trials of one task."""

    task: str
    measure: str = SUCCESS
    n: int
    """The number of checkpoints that are compared."""
    pearson: float | None
    pearson_lower: float | None
    """A one-sided lower bound on Pearson's r."""
    spearman: float | None
    kendall: float | None
    mmrv: float | None
    """The mean maximum rank violation. It is 0 if the simulator orders the checkpoints as the trials do."""
    mmrv_interval: Interval | None
    gap: float | None
    """The mean of sim minus real."""
    gap_interval: Interval | None
    pick: SelectionRegret | None
    without: tuple[LeaveOneOut, ...] | None
    """The result without each checkpoint in turn."""
    level: Level
    reason: str
    undefined: dict[str, str]
    """Why each statistic that is null has no value."""
    points: tuple[SimRealPoint, ...]
    calibration: tuple[CalibrationBin, ...]
    cells: tuple[StratumResult, ...] = ()
    strata: tuple[str, ...] = ()
    left_out: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Why a checkpoint is not among the points, by its name."""
    in_error: tuple[str, ...] = ()
    """The checkpoints that have trials, and whose episodes ended in errors."""
    synthetic: bool = False
    gaps: GapRanking | None = None
    family: str | None = Field(default=None, exclude_if=operator.not_)
    """The task's family, if it has one. `level`, `reason` and `synthetic` are then the family's."""

    @property
    def compared(self) -> list[StratumResult]:
        """The cells that have real trials."""
        return [cell for cell in self.cells if cell.real[1]]

    @property
    def decisive_checkpoints(self) -> list[str]:
        """The checkpoints without which the level would not be `gate`."""
        if self.level != "gate":
            return []
        return [result.policy for result in self.without or () if result.level != "gate"]


class TaskGap(RecordPart):
    """One task's mean over the checkpoints that its family compares, on hardware and in the simulator."""

    task: str
    real: float
    sim: float
    real_trials: int | None


class FamilyValidity(RecordPart):
    """How well the simulator predicts the real trials of a family's tasks together."""

    family: str
    tasks: tuple[str, ...]
    measure: str = SUCCESS
    n: int
    """The number of checkpoints that are compared."""
    distinct: int
    """How many of those the simulator tells apart."""
    pearson: float | None
    """The correlation within tasks, corrected for the noise of the few trials behind each real rate."""
    pearson_lower: float | None
    """A one-sided lower bound on that."""
    pearson_across_tasks: float | None
    """The plain correlation of all rates, which the tasks' difficulty inflates. It decides nothing."""
    mmrv: float | None
    """The mean maximum rank violation of `points`."""
    gap: float | None
    """The mean of sim minus real."""
    level: Level
    reason: str
    undefined: dict[str, str]
    """Why each statistic that is null has no value."""
    points: tuple[SimRealPoint, ...]
    """Each checkpoint's mean over the tasks that are compared."""
    task_gaps: tuple[TaskGap, ...]
    """The tasks that are compared, with the widest gap first."""
    calibration: tuple[CalibrationBin, ...]
    left_out: dict[str, str]
    """Why a checkpoint is not among the points, by its name."""
    in_error: tuple[str, ...]
    """The checkpoints that have trials of a task, and whose episodes of it ended in errors."""
    synthetic: bool

    @property
    def uncompared_tasks(self) -> list[str]:
        """The tasks that have the family's level without having contributed to it."""
        compared = {gap.task for gap in self.task_gaps}
        return [task for task in self.tasks if task not in compared]


class PooledValidity(RecordPart):
    """The correlation within tasks, pooled over those that are gated alone. It does not affect any task's level."""

    tasks: int
    n: int
    pearson: float | None
    pearson_lower: float | None


class Validity(Record):
    """The results for all of the candidate's tasks."""

    tasks: tuple[TaskValidity, ...]
    pooled: PooledValidity | None = None
    families: tuple[FamilyValidity, ...] = Field(default=(), exclude_if=operator.not_)

    @property
    def tasks_alone(self) -> list[TaskValidity]:
        """The results for the tasks that are in no family."""
        return [validity for validity in self.tasks if not validity.family]

    def of_family(self, family: str) -> FamilyValidity:
        """Return the results for one family."""
        return next(validity for validity in self.families if validity.family == family)

    def of_task(self, task: str) -> TaskValidity:
        """Return the results for one task."""
        return next(validity for validity in self.tasks if validity.task == task)
