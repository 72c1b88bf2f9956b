"""What the episodes show of a scenario's metrics. `metric_checks` puts it into words."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from simgate.arrays import Floats
from simgate.gate.checks.check import Status
from simgate.rollout.table import metric_column
from simgate.scenarios.draws import GATE
from simgate.scenarios.suite import MetricCriterion, SuiteEntry
from simgate.stats import betting

MetricValues = Mapping[tuple[str, str, str], Floats]
"""By checkpoint hash, scenario and metric: each episode's value by its index, or NaN where that is not known."""
Demand = Literal["at_most", "at_least", "worse_by_at_most"]


def metric_values(episodes: pl.DataFrame, entries: Iterable[SuiteEntry]) -> MetricValues:
    """Collect the metrics of the gate's own episodes."""
    values = {}
    for entry in entries:
        if not entry.metrics:
            continue
        columns = [metric_column(metric.name, entry.time_limit_s) for metric in entry.metrics]
        for (sha256,), rows in episodes.filter(use=GATE, scenario=entry.scenario.id).group_by("checkpoint_sha256"):
            indices = rows["index"].to_numpy()
            for column in rows.select(columns):
                by_index = np.full(indices.max() + 1, np.nan)
                by_index[indices] = column.to_numpy()
                values[sha256, entry.scenario.id, column.name] = by_index
    return values


def first_values(values: MetricValues, key: tuple[str, str, str], count: int) -> Floats:
    """An episode that was ordered and is absent is unknown."""
    known = values.get(key, np.zeros(0))[:count]
    return np.pad(known, (0, count - len(known)), constant_values=np.nan)


@dataclass(frozen=True)
class MetricTest:
    metric: MetricCriterion
    demand: Demand
    limit: float
    status: Status
    episodes: int
    unknown: int
    """Those of them that ended in an error or a crash."""
    outside: int
    """Those whose value lies outside the metric's range."""
    mean: float | None
    """Of the known values. For `worse_by_at_most`, it is by how much the candidate is worse."""
    toward_ship: float
    toward_hold: float
    """The bounds on that mean. The second is at the confidence that a hold takes."""


def demands_of(metric: MetricCriterion, has_baseline: bool) -> dict[Demand, float]:
    if not metric.accept:
        return {}
    limits: dict[Demand, float | None] = {
        "at_most": metric.accept.at_most,
        "at_least": metric.accept.at_least,
        "worse_by_at_most": metric.margin if has_baseline else None,
    }
    return {demand: limit for demand, limit in limits.items() if limit is not None}


def judge_metric(
    metric: MetricCriterion, ours: Floats, theirs: Floats | None, confidence: float, strict: float
) -> Iterator[MetricTest]:
    """Test each of a metric's thresholds. `theirs` are the baseline's values on the same seeds.

    A bound is valid only for values in the declared range. So a value beyond its bad end rules out a pass, and one
    beyond its good end rules out a hold.
    """
    for demand, limit in demands_of(metric, theirs is not None).items():
        is_paired = demand == "worse_by_at_most"
        # With this sign, a higher value is always the worse one.
        sign = -1 if demand == "at_least" or (is_paired and metric.better == "higher") else 1
        best, worst = sorted((sign * metric.low, sign * metric.high))
        values = sign * ours
        too_bad = values > worst
        too_good = values < best
        at_worst = np.clip(np.nan_to_num(values, nan=worst), best, worst)
        at_best = np.clip(np.nan_to_num(values, nan=best), best, worst)
        if is_paired:
            assert theirs is not None
            baseline = sign * theirs
            too_bad |= baseline < best
            too_good |= baseline > worst
            at_worst -= np.clip(np.nan_to_num(baseline, nan=best), best, worst)
            at_best -= np.clip(np.nan_to_num(baseline, nan=worst), best, worst)
            values = values - baseline
            best, worst = best - worst, worst - best
        upper = -betting.mean_lower_bound(-at_worst, -worst, -best, confidence)
        lower = betting.mean_lower_bound(at_best, best, worst, strict)
        shown_sign = 1 if is_paired else sign
        status: Status = "insufficient"
        if upper <= shown_sign * limit and not too_bad.any():
            status = "pass"
        elif lower > shown_sign * limit and not too_good.any():
            status = "hold"
        known = values[~np.isnan(values)]
        yield MetricTest(
            metric=metric,
            demand=demand,
            limit=limit,
            status=status,
            episodes=len(values),
            unknown=len(values) - len(known),
            outside=int((too_bad | too_good).sum()),
            mean=shown_sign * float(known.mean()) if len(known) else None,
            toward_ship=shown_sign * upper,
            toward_hold=shown_sign * lower,
        )
