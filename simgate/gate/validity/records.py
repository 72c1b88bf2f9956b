"""What is known of how far a simulator deserves belief, task by task. `assessing` works it out."""

from typing import Literal

from simgate.workspace.settings import SUCCESS
from simgate.workspace.storage import Record, RecordPart

Level = Literal["gate", "smoke-test", "unknown"]
Interval = tuple[float, float]
"""Two-sided, at 95%."""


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
    """The count is 0 where it has not been tried."""


class SelectionRegret(RecordPart):
    """What it would cost to choose by the simulator alone."""

    sim_best: tuple[str, ...]
    real_best: tuple[str, ...]
    cost: float
    """The real best, less the worst that is tied for best in the simulator."""
    reason: str


class LeaveOneOut(RecordPart):
    """The result with one checkpoint left out."""

    policy: str
    pearson: float | None
    mmrv: float | None
    level: Level
    """With no regard to the least count of checkpoints."""


class CalibrationBin(RecordPart):
    """The cells whose simulated value lies in one fifth of the scale."""

    sim: float
    real: float
    trials: int | None
    interval: Interval | None


class GapClue(RecordPart):
    source: Literal["stratum", "symptom", "failure mode", "incident", "parameter"]
    weight: float
    """Roughly the part of the gap that it could explain, as a share of all trials."""
    text: str


class GapCandidate(RecordPart):
    category: str
    weight: float
    clues: tuple[GapClue, ...]


class GapRanking(RecordPart):
    ranked: tuple[GapCandidate, ...]
    first: str | None
    """The category to mend first, or None where the data cannot tell."""
    reason: str


class TaskValidity(RecordPart):
    task: str
    measure: str = SUCCESS
    n: int
    pearson: float | None
    pearson_lower: float | None
    spearman: float | None
    kendall: float | None
    mmrv: float | None
    mmrv_interval: Interval | None
    gap: float | None
    """The mean of sim less real."""
    gap_interval: Interval | None
    pick: SelectionRegret | None
    without: tuple[LeaveOneOut, ...] | None
    level: Level
    reason: str
    undefined: dict[str, str]
    """Why each statistic that is null has no value."""
    points: tuple[SimRealPoint, ...]
    calibration: tuple[CalibrationBin, ...]
    cells: tuple[StratumResult, ...] = ()
    strata: tuple[str, ...] = ()
    left_out: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """By checkpoint: why it is no point."""
    in_error: tuple[str, ...] = ()
    """Checkpoints that have trials, and whose episodes ended in errors."""
    synthetic: bool = False
    gaps: GapRanking | None = None

    @property
    def compared(self) -> list[StratumResult]:
        return [cell for cell in self.cells if cell.real[1]]

    @property
    def rests_on(self) -> list[str]:
        """The checkpoints without which the level would not be `gate`."""
        return [one.policy for one in self.without or () if one.level != "gate"] if self.level == "gate" else []


class PooledValidity(RecordPart):
    """Over several tasks, within each. It gives no task its level."""

    tasks: int
    n: int
    pearson: float | None
    pearson_lower: float | None


class Validity(Record):
    tasks: tuple[TaskValidity, ...]
    pooled: PooledValidity | None = None

    def of_task(self, task: str) -> TaskValidity:
        return next(found for found in self.tasks if found.task == task)
