"""Checks on a task's metrics: their thresholds, their regression, and a warning for a metric that has neither."""

from collections.abc import Iterator

import numpy as np

from simgate.gate.checks.check import METRIC_KINDS, Check
from simgate.gate.metric_tests import MetricTest
from simgate.gate.scenario_tests import ScenarioTests
from simgate.scenarios.suite import MetricCriterion, SuiteEntry
from simgate.stats.binomial import sign_test
from simgate.system.text import count, percent

_NOTABLE_SHARE = 0.1
"""A metric that is worse than the baseline's by this share is worth a warning, whatever the margin."""

# How a reason introduces the bound on a mean, by the check's status.
_UPPER_LIMIT_WORDING = {"pass": "is at most", "hold": "is at least", "insufficient": "may be as high as"}
_LOWER_LIMIT_WORDING = {"pass": "is at least", "hold": "is at most", "insufficient": "may be as low as"}
_REGRESSION_WORDING = {"pass": "is at most", "hold": "is at least", "insufficient": "may be as much as"}


def check_metrics(tests: ScenarioTests, baseline: str | None) -> Iterator[Check]:
    """Judge each threshold on a metric, and report the means of the other metrics. `baseline` is its name."""
    comparisons = sum(len(entry.metrics) for entry in tests.entries)
    for entry in tests.entries:
        threshold_tests = tests.metric_tests(entry)
        for test in threshold_tests:
            yield _check_threshold(entry, test, baseline)
        for metric in entry.metrics:
            is_blocked = any(test.metric == metric and test.status != "pass" for test in threshold_tests)
            if not is_blocked:
                alpha = (1 - tests.settings.confidence) / comparisons
                yield from _report_mean(tests, entry, metric, baseline, alpha)


def _check_threshold(entry: SuiteEntry, test: MetricTest, baseline: str | None) -> Check:
    metric = test.metric
    reason = f"In {entry.scenario.id} {_describe_test(test, baseline)}."
    if test.outside and test.status == "insufficient":
        reason += (
            f" The metric left its range of {metric.low:g} to {metric.high:g} in {count(test.outside, 'episode')}, so "
            "no bound is valid. Widen that range in the task's file."
        )
    numbers: dict[str, float] = {
        "episodes": test.episodes,
        "unknown": test.unknown,
        "outside": test.outside,
        "toward_ship": test.toward_ship,
        "toward_hold": test.toward_hold,
    }
    if test.mean is not None:
        numbers["mean"] = test.mean
    return Check(
        name=f"{METRIC_KINDS[test.demand]}/{entry.scenario.id}/{metric.name}",
        status=test.status,
        reason=reason,
        threshold=test.limit,
        numbers=numbers,
    )


def _describe_test(test: MetricTest, baseline: str | None) -> str:
    metric = test.metric
    if test.mean is None:
        return f"no episode gave {metric.name}"
    limit = _with_unit(test.limit, metric)
    bound = _with_unit(test.toward_hold if test.status == "hold" else test.toward_ship, metric)
    episodes = count(test.episodes - test.unknown, "episode")
    if test.unknown:
        episodes += f", and {test.unknown:,} more in error"

    if test.demand == "worse_by_at_most":
        difference = _with_unit(abs(test.mean), metric)
        direction = "worse" if test.mean > 0 else "better"
        return (
            f"its {metric.name} was {difference} {direction} than that of {baseline} over {episodes}, so it "
            f"{_REGRESSION_WORDING[test.status]} {bound} worse, and the margin is {limit}"
        )
    if test.demand == "at_most":
        relation = _UPPER_LIMIT_WORDING[test.status]
        requirement = f"at most {limit}"
    else:
        relation = _LOWER_LIMIT_WORDING[test.status]
        requirement = f"at least {limit}"
    return (
        f"its mean {metric.name} was {_with_unit(test.mean, metric)} over {episodes}, so the true mean {relation} "
        f"{bound}, and it needs {requirement}"
    )


def _report_mean(
    tests: ScenarioTests, entry: SuiteEntry, metric: MetricCriterion, baseline: str | None, alpha: float
) -> Iterator[Check]:
    """Show a metric's mean beside the baseline's. Warn if it is notably worse, by a sign test at the level `alpha`."""
    values, baseline_values = tests.metric_values(entry, metric)
    is_known = ~np.isnan(values)
    if baseline_values is not None:
        is_known = ~np.isnan(values + baseline_values)
    if not is_known.any():
        return

    name = f"metric-mean/{entry.scenario.id}/{metric.name}"
    mean = float(values[is_known].mean())
    episodes = count(int(is_known.sum()), "episode")
    finding = f"In {entry.scenario.id} its mean {metric.name} was {_with_unit(mean, metric)} over {episodes}"
    numbers = {"mean": mean}

    if baseline_values is not None:
        baseline_mean = float(baseline_values[is_known].mean())
        finding += f", against {_with_unit(baseline_mean, metric)} for {baseline}"
        numbers["baseline"] = baseline_mean
        sign = 1 if metric.better == "lower" else -1
        worse_by = (values - baseline_values)[is_known] * sign
        losses = int((worse_by > 0).sum())
        gains = int((worse_by < 0).sum())
        is_notable = worse_by.mean() > _NOTABLE_SHARE * abs(baseline_mean)
        if is_notable and sign_test(losses, gains) < alpha:
            how_much = f"{percent(worse_by.mean() / abs(baseline_mean))} worse" if baseline_mean else "worse"
            advice = "To hold a checkpoint for that, set `worse_by_at_most` on the metric."
            yield Check(name=name, status="warn", reason=f"{finding}, which is {how_much}. {advice}", numbers=numbers)
            return

    if not metric.accept:
        yield Check(name=name, status="info", reason=f"{finding}.", numbers=numbers)


def _with_unit(value: float, metric: MetricCriterion) -> str:
    return f"{value:.3g} {metric.unit}".strip()
