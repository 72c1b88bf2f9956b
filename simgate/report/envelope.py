"""Lay out a search's envelope, beside what the fleet has measured of the same faults."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from simgate.identification.pins import fleet_estimates
from simgate.identification.records import RobotFit
from simgate.scenarios.provisional import MEASURED_QUANTITIES
from simgate.search.tail.records import EnvelopeRow, FaultLimit, TaskSearch
from simgate.system.text import count
from simgate.tasks.spec import TaskSpec


@dataclass(frozen=True)
class FleetRange:
    """The lowest and the highest value that the fleet has measured of a fault's quantity."""

    low: float
    high: float
    source: str
    """What was measured, such as `3 robots` or `5 incidents`."""

    def __str__(self) -> str:
        return f"{self.low:.3g}" if self.low == self.high else f"{self.low:.3g} to {self.high:.3g}"


@dataclass(frozen=True)
class EnvelopeLine:
    """One row of the envelope, with the fleet's range."""

    row: EnvelopeRow
    fleet: FleetRange | None

    def position(self, strength: float) -> float:
        """Return where a strength lies in the plausible range, from 0 at the mild end to 1 at the harsh one."""
        row = self.row
        if row.mildest == row.harshest:
            return 1.0
        if row.is_logarithmic:
            share = math.log(max(strength, 1e-300) / row.mildest) / math.log(row.harshest / row.mildest)
        else:
            share = (strength - row.mildest) / (row.harshest - row.mildest)
        return min(max(share, 0.0), 1.0)

    def reach(self, limit: FaultLimit) -> tuple[float, float]:
        """Return the positions up to which a checkpoint takes the fault, and from which it fails."""
        takes = self.position(limit.takes.strength) if limit.takes else 0.0
        return takes, self.position(limit.fails.strength) if limit.fails else 1.0

    @property
    def fleet_reaches_failure(self) -> bool:
        """Whether the fleet has measured a strength at which the candidate failed, or a harsher one."""
        fails = self.row.candidate.fails
        if not self.fleet or not fails:
            return False
        if self.row.harshest >= self.row.mildest:
            return self.fleet.high >= fails.strength
        return self.fleet.low <= fails.strength


@dataclass(frozen=True)
class SearchPart:
    """What a page or the terminal shows of one search."""

    search: TaskSearch
    lines: list[EnvelopeLine]

    @classmethod
    def of(cls, search: TaskSearch, task: TaskSpec, fits: Sequence[RobotFit], incidents: pl.DataFrame) -> "SearchPart":
        """Join the envelope with the robots' fits and the incidents' measurements."""
        lines = [
            EnvelopeLine(row, _range_of_robots(row, task, fits) or _range_of_incidents(row, task, incidents))
            for row in search.envelope
        ]
        return cls(search, lines)

    @property
    def main_lines(self) -> list[EnvelopeLine]:
        """The faults that the fleet has measured, and then the weakest target of each other kind."""
        lines = [line for line in self.lines if line.row.is_weakest or line.fleet]
        return sorted(lines, key=lambda line: (not line.fleet_reaches_failure, not line.fleet))

    @property
    def other_lines(self) -> list[EnvelopeLine]:
        return [line for line in self.lines if not (line.row.is_weakest or line.fleet)]


def _range_of_robots(row: EnvelopeRow, task: TaskSpec, fits: Sequence[RobotFit]) -> FleetRange | None:
    """Return the span of the intervals that `simgate identify` gave. A single joint's row takes only its own."""
    if row.fault not in task.faults:
        return None
    quantity = task.faults[row.fault].all_quantities().get(row.quantity)
    if not quantity or not quantity.measured or quantity.measured_on not in (None, row.target):
        return None
    estimates = fleet_estimates(fits, task.name, quantity.measured)
    if row.target in task.single_joints or row.target in task.joints:
        estimates = [(fit, joint, estimate) for fit, joint, estimate in estimates if joint.name == row.target]
    if not estimates:
        return None
    origins = {fit.robot: fit.origin for fit, _, _ in estimates}
    low = min(estimate.low for _, _, estimate in estimates)
    high = max(estimate.high for _, _, estimate in estimates)
    return FleetRange(low, high, _counted(list(origins.values()), "robot"))


def _range_of_incidents(row: EnvelopeRow, task: TaskSpec, incidents: pl.DataFrame) -> FleetRange | None:
    """Return the span of a measurement that incidents came with. It is of the fault's default target."""
    for measure, measured in MEASURED_QUANTITIES.items():
        is_of_row = measured.fault == row.fault and measured.quantity == row.quantity
        if is_of_row and task.targets(row.fault)[:1] == (row.target,):
            of_task = incidents.filter(pl.col("task").fill_null(task.name) == task.name).drop_nulls(measure)
            real = of_task.filter(origin="real")
            rows = real if len(real) else of_task
            values = rows[measure].to_list()
            if values:
                return FleetRange(min(values), max(values), _counted(rows["origin"].to_list(), "incident"))
    return None


def _counted(origins: Sequence[str], noun: str) -> str:
    return count(len(origins), f"synthetic {noun}" if "synthetic" in origins else noun)
