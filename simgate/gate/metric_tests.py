"""Test the mean of each of a scenario's metrics against its thresholds. `checks.metrics` puts the results into words.

The bounds are betting bounds over the metric's declared range, so they are valid at any stopping time.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from simgate.arrays import Bools, Floats
from simgate.gate.checks.check import Status
from simgate.rollout.table import metric_column
from simgate.scenarios.draws import GATE
from simgate.scenarios.suite import MetricCriterion, SuiteEntry
from simgate.stats import betting

MetricValues = Mapping[tuple[str, str, str], Floats]
"""For each (checkpoint hash, scenario, metric): each episode's value by its index, or NaN where that is unknown."""
Demand = Literal["at_most", "at_least", "worse_by_at_most"]
"""A kind of threshold on a metric's mean. The last is on how much worse the candidate is than the baseline."""


def metric_values(episodes: pl.DataFrame, entries: Iterable[SuiteEntry]) -> MetricValues:
    """Collect the metrics of the episodes that the gate judges."""
    values = {}
    for entry in entries:
        if not entry.metrics:
            continue
        columns = [metric_column(metric.name, entry.time_limit_s) for metric in entry.metrics]
        scenario_episodes = episodes.filter(use=GATE, scenario=entry.scenario.id)
        for (sha256,), rows in scenario_episodes.group_by("checkpoint_sha256"):
            indices = rows["index"].to_numpy()
            for column in rows.select(columns):
                by_index = np.full(indices.max() + 1, np.nan)
                by_index[indices] = column.to_numpy()
                values[sha256, entry.scenario.id, column.name] = by_index
    return values


def first_values(values: MetricValues, key: tuple[str, str, str], count: int) -> Floats:
    """Return a metric's values in the first `count` episodes. An episode that is absent gives NaN."""
    present = values.get(key, np.zeros(0))[:count]
    return np.pad(present, (0, count - len(present)), constant_values=np.nan)


@dataclass(frozen=True)
class MetricTest:
    """The result of testing one threshold on one metric. The limit, the mean and the bounds are in its unit."""

    metric: MetricCriterion
    demand: Demand
    limit: float
    status: Status
    episodes: int
    unknown: int
    """The number of episodes that ended in an error or a crash."""
    outside: int
    """The number of episodes whose value lies outside the metric's range."""
    mean: float | None
    """The mean of the known values. For `worse_by_at_most`, it is by how much the candidate is worse."""
    toward_ship: float
    """The bound on the bad side of the true mean. It must meet the limit for a pass."""
    toward_hold: float
    """The bound on the good side, at the confidence that a hold takes. It must miss the limit for a hold."""


def metric_limits(metric: MetricCriterion, has_baseline: bool) -> dict[Demand, float]:
    """Return each threshold that the metric is tested against."""
    if not metric.accept:
        return {}
    limits: dict[Demand, float | None] = {
        "at_most": metric.accept.at_most,
        "at_least": metric.accept.at_least,
        "worse_by_at_most": metric.margin if has_baseline else None,
    }
    return {demand: limit for demand, limit in limits.items() if limit is not None}


def judge_metric(
    metric: MetricCriterion, candidate: Floats, baseline: Floats | None, confidence: float, hold_confidence: float
) -> Iterator[MetricTest]:
    """Test each of a metric's thresholds, from the candidate's values and the baseline's on the same seeds.

    A bound is valid only for values in the declared range. So a value beyond its bad end rules out a pass, and one
    beyond its good end rules out a hold.
    """
    for demand, limit in metric_limits(metric, has_baseline=baseline is not None).items():
        # Every test is on a cost, of which more is worse. `sign` converts between the cost and the limit's terms.
        if demand == "worse_by_at_most":
            assert baseline is not None
            negate = metric.better == "higher"
            costs = _Costs.of(metric, candidate, negate).minus(_Costs.of(metric, baseline, negate))
            sign = 1
        else:
            negate = demand == "at_least"
            costs = _Costs.of(metric, candidate, negate)
            sign = -1 if negate else 1

        upper = costs.upper_bound(confidence)
        lower = costs.lower_bound(hold_confidence)
        status: Status = "insufficient"
        if upper <= sign * limit and not costs.is_above_range.any():
            status = "pass"
        elif lower > sign * limit and not costs.is_below_range.any():
            status = "hold"

        known_costs = costs.values[~np.isnan(costs.values)]
        yield MetricTest(
            metric=metric,
            demand=demand,
            limit=limit,
            status=status,
            episodes=len(costs.values),
            unknown=len(costs.values) - len(known_costs),
            outside=int((costs.is_above_range | costs.is_below_range).sum()),
            mean=sign * float(known_costs.mean()) if len(known_costs) else None,
            toward_ship=sign * upper,
            toward_hold=sign * lower,
        )


@dataclass(frozen=True)
class _Costs:
    """A value for each episode, signed so that a higher one is worse, and the range from `best` to `worst`."""

    values: Floats
    best: float
    worst: float
    worst_case: Floats
    """The values clipped to the range, with each unknown one at its worst."""
    best_case: Floats
    """The same, with each unknown one at its best."""
    is_above_range: Bools
    is_below_range: Bools

    @classmethod
    def of(cls, metric: MetricCriterion, values: Floats, negate: bool) -> "_Costs":
        sign = -1 if negate else 1
        costs = sign * values
        best, worst = sorted((sign * metric.low, sign * metric.high))
        return cls(
            values=costs,
            best=best,
            worst=worst,
            worst_case=np.clip(np.nan_to_num(costs, nan=worst), best, worst),
            best_case=np.clip(np.nan_to_num(costs, nan=best), best, worst),
            is_above_range=costs > worst,
            is_below_range=costs < best,
        )

    def minus(self, baseline: "_Costs") -> "_Costs":
        """Return by how much each cost exceeds the baseline's. The baseline's best case is the worst for that."""
        return _Costs(
            values=self.values - baseline.values,
            best=self.best - baseline.worst,
            worst=self.worst - baseline.best,
            worst_case=self.worst_case - baseline.best_case,
            best_case=self.best_case - baseline.worst_case,
            is_above_range=self.is_above_range | baseline.is_below_range,
            is_below_range=self.is_below_range | baseline.is_above_range,
        )

    def upper_bound(self, confidence: float) -> float:
        return -betting.mean_lower_bound(-self.worst_case, -self.worst, -self.best, confidence)

    def lower_bound(self, confidence: float) -> float:
        return betting.mean_lower_bound(self.best_case, self.best, self.worst, confidence)
