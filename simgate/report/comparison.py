"""Compare two checkpoints on the same seeds, by scenario and measure. This informs, and is no evidence for the gate."""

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

SEED_FAMILY = "compare"
"""The family of seeds for a comparison. They are the same for every checkpoint, and are not the gate's."""
RATES: dict[str, Better] = {"success": "higher", "violation": "lower"}
"""The measures that are true or false in each episode, with the direction that is better."""


@dataclass(frozen=True)
class MeasureDifference:
    """The means of one measure for the checkpoints `a` and `b` in one scenario, and an interval on `b - a`."""

    task: str
    scenario: str
    measure: str
    unit: str
    better: Better
    episodes: int
    """The number of episodes in which both checkpoints have a value. The figures below are None if that is too few."""
    a: float | None
    b: float | None
    lower: float | None
    upper: float | None

    @property
    def winner(self) -> str | None:
        """The better checkpoint, `a` or `b`, or None unless the interval leaves out zero."""
        if self.lower is None or self.upper is None or self.lower <= 0 <= self.upper:
            return None
        b_is_higher = self.lower > 0
        higher_is_better = self.better == "higher"
        return "b" if b_is_higher == higher_is_better else "a"


def paired_differences(
    entry: SuiteEntry,
    metrics: Mapping[str, Metric],
    a_episodes: pl.DataFrame,
    b_episodes: pl.DataFrame,
    confidence: float,
) -> Iterator[MeasureDifference]:
    """Yield the paired difference in success, in violations and in each metric, for one scenario.

    Both tables need the column `violation`, and the same seeds in the same order.
    """
    columns = [pl.col(name) for name in RATES]
    columns += [metric_column(name, entry.time_limit_s) for name in metrics]
    a_values = a_episodes.select(columns).cast(pl.Float64)
    b_values = b_episodes.select(columns).cast(pl.Float64)
    for measure in a_values.columns:
        a = a_values[measure].to_numpy()
        b = b_values[measure].to_numpy()
        both_measured = ~np.isnan(a + b)
        a = a[both_measured]
        b = b[both_measured]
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
    """Return a two-sided interval on the rate of `b` less the rate of `a`, from paired values of 0 and 1."""
    if not len(a):
        return None
    only_b = int((b > a).sum())
    only_a = int((b < a).sum())
    one_sided_confidence = (1 + confidence) / 2
    return binomial.paired_loss_bounds(only_b, only_a, len(a), one_sided_confidence)
