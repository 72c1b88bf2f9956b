"""Two checkpoints on the same seeds, by scenario and measure. It informs, and is no evidence for the gate."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from simgate.arrays import Floats
from simgate.metrics.declared import Better, Metric
from simgate.rollout.table import metric_column
from simgate.scenarios.suite import SuiteEntry
from simgate.stats import binomial
from simgate.stats.means import paired_interval

FAMILY = "compare"
"""Its seeds are the same for every checkpoint, and are not the gate's."""
RATES: dict[str, Better] = {"success": "higher", "violation": "lower"}


@dataclass(frozen=True)
class MeasureDifference:
    task: str
    scenario: str
    measure: str
    unit: str
    better: Better
    episodes: int
    """Those in which both checkpoints have a value. The figures below are None where they are too few."""
    a: float | None
    b: float | None
    lower: float | None
    upper: float | None
    """The interval of b less a."""

    @property
    def winner(self) -> str | None:
        """Return `a` or `b`, where the interval leaves out zero."""
        if self.lower is None or self.upper is None or self.lower <= 0 <= self.upper:
            return None
        return "b" if (self.lower > 0) == (self.better == "higher") else "a"


def differences_in(
    entry: SuiteEntry, metrics: Mapping[str, Metric], of_a: pl.DataFrame, of_b: pl.DataFrame, confidence: float
) -> Iterator[MeasureDifference]:
    """Compare two tables of one scenario's episodes, which have their violations and the same seeds in one order."""
    columns = [*map(pl.col, RATES), *(metric_column(name, entry.time_limit_s) for name in metrics)]
    a_values = of_a.select(columns).cast(pl.Float64)
    b_values = of_b.select(columns).cast(pl.Float64)
    for measure in a_values.columns:
        a = a_values[measure].to_numpy()
        b = b_values[measure].to_numpy()
        known = ~np.isnan(a + b)
        a, b = a[known], b[known]
        interval = _rate_interval(a, b, confidence) if measure in RATES else paired_interval(a, b, confidence)
        yield MeasureDifference(
            task=entry.scenario.task,
            scenario=entry.scenario.id,
            measure=measure,
            unit=metrics[measure].unit if measure in metrics else "",
            better=RATES.get(measure) or metrics[measure].better,
            episodes=len(a),
            a=float(a.mean()) if len(a) else None,
            b=float(b.mean()) if len(b) else None,
            lower=interval[0] if interval else None,
            upper=interval[1] if interval else None,
        )


def _rate_interval(a: Floats, b: Floats, confidence: float) -> tuple[float, float] | None:
    if not len(a):
        return None
    return binomial.paired_loss_bounds(int((b > a).sum()), int((b < a).sum()), len(a), (1 + confidence) / 2)
