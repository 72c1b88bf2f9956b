"""What is known of how far a simulator deserves belief, task by task. `assessing` works it out."""

from typing import Literal

from simgate.settings import SUCCESS
from simgate.storage import Part, Record

Level = Literal["gate", "smoke-test", "unknown"]
Interval = tuple[float, float]
"""Two-sided, at 95%."""


class Point(Part):
    """One checkpoint's mean of the measure, on hardware and in the simulator."""

    policy: str
    real: float
    sim: float
    real_trials: int | None = None
    sim_trials: int | None = None


class Cell(Part):
    """One checkpoint in one stratum. Each pair is the sum of the measure, and the count."""

    checkpoint: str
    stratum: str
    sim: tuple[float, int]
    real: tuple[float, int]
    """The count is 0 where it has not been tried."""


class Pick(Part):
    """What it would cost to choose by the simulator alone."""

    sim_best: tuple[str, ...]
    real_best: tuple[str, ...]
    cost: float
    """The real best, less the worst that is tied for best in the simulator."""
    reason: str


class Without(Part):
    """The result with one checkpoint left out."""

    policy: str
    pearson: float | None
    mmrv: float | None
    level: Level
    """With no regard to the least count of checkpoints."""


class Bin(Part):
    """The cells whose simulated value lies in one fifth of the scale."""

    sim: float
    real: float
    trials: int | None
    interval: Interval | None


class Clue(Part):
    source: Literal["stratum", "symptom", "failure mode", "incident", "parameter"]
    weight: float
    """Roughly the part of the gap that it could explain, as a share of all trials."""
    text: str


class Suspect(Part):
    category: str
    weight: float
    clues: tuple[Clue, ...]


class Gaps(Part):
    ranked: tuple[Suspect, ...]
    first: str | None
    """The category to mend first, or None where the data cannot tell."""
    reason: str


class TaskValidity(Part):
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
    pick: Pick | None
    without: tuple[Without, ...] | None
    level: Level
    reason: str
    undefined: dict[str, str]
    """Why each statistic that is null has no value."""
    points: tuple[Point, ...]
    calibration: tuple[Bin, ...]
    cells: tuple[Cell, ...] = ()
    strata: tuple[str, ...] = ()
    left_out: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    """By checkpoint: why it is no point."""
    in_error: tuple[str, ...] = ()
    """Checkpoints that have trials, and whose episodes ended in errors."""
    synthetic: bool = False
    gaps: Gaps | None = None

    @property
    def compared(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.real[1]]

    @property
    def rests_on(self) -> list[str]:
        """The checkpoints without which the level would not be `gate`."""
        return [one.policy for one in self.without or () if one.level != "gate"] if self.level == "gate" else []


class Pooled(Part):
    """Over several tasks, within each. It gives no task its level."""

    tasks: int
    n: int
    pearson: float | None
    pearson_lower: float | None


class Validity(Record):
    tasks: tuple[TaskValidity, ...]
    pooled: Pooled | None = None

    def of_task(self, task: str) -> TaskValidity:
        return next(found for found in self.tasks if found.task == task)
