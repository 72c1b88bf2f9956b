"""The checks on a task's metrics: their thresholds, their regression, and a warning where one has neither."""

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


def check_metrics(tests: ScenarioTests, baseline: str | None) -> Iterator[Check]:
    """`baseline` is its name."""
    comparisons = sum(len(entry.metrics) for entry in tests.entries)
    for entry in tests.entries:
        judged = tests.metrics(entry)
        yield from (_check(entry, test, baseline) for test in judged)
        for metric in entry.metrics:
            is_blocked = any(test.metric == metric and test.status != "pass" for test in judged)
            if not is_blocked:
                yield from _inform(tests, entry, metric, baseline, (1 - tests.settings.confidence) / comparisons)


def _amount(value: float, metric: MetricCriterion) -> str:
    return f"{value:.3g} {metric.unit}".strip()


def _check(entry: SuiteEntry, test: MetricTest, baseline: str | None) -> Check:
    metric = test.metric
    scenario = entry.scenario.id
    limit = _amount(test.limit, metric)
    bound = _amount(test.toward_hold if test.status == "hold" else test.toward_ship, metric)
    episodes = count(test.episodes - test.unknown, "episode")
    if test.unknown:
        episodes += f", and {test.unknown:,} more in error"
    if test.mean is None:
        finding = f"no episode gave {metric.name}"
    elif test.demand == "worse_by_at_most":
        how = f"{_amount(abs(test.mean), metric)} {'worse' if test.mean > 0 else 'better'}"
        shown = {"pass": "is at most", "hold": "is at least", "insufficient": "may be as much as"}[test.status]
        finding = (
            f"its {metric.name} was {how} than that of {baseline} over {episodes}, so it {shown} {bound} worse, and "
            f"the margin is {limit}"
        )
    else:
        wanted, opposite = ("at most", "at least") if test.demand == "at_most" else ("at least", "at most")
        farthest = "may be as high as" if test.demand == "at_most" else "may be as low as"
        shown = {"pass": f"is {wanted}", "hold": f"is {opposite}", "insufficient": farthest}[test.status]
        finding = (
            f"its mean {metric.name} was {_amount(test.mean, metric)} over {episodes}, so the true mean {shown} "
            f"{bound}, and it needs {wanted} {limit}"
        )
    reason = f"In {scenario} {finding}."
    if test.outside and test.status == "insufficient":
        reason += (
            f" The metric left its range of {metric.low:g} to {metric.high:g} in {count(test.outside, 'episode')}, so "
            "no bound is valid. Widen that range in the task's file."
        )
    numbers = {
        "episodes": test.episodes,
        "unknown": test.unknown,
        "outside": test.outside,
        "toward_ship": test.toward_ship,
        "toward_hold": test.toward_hold,
    }
    return Check(
        name=f"{METRIC_KINDS[test.demand]}/{scenario}/{metric.name}",
        status=test.status,
        reason=reason,
        threshold=test.limit,
        numbers=numbers | ({} if test.mean is None else {"mean": test.mean}),
    )


def _inform(
    tests: ScenarioTests, entry: SuiteEntry, metric: MetricCriterion, baseline: str | None, risk: float
) -> Iterator[Check]:
    """Show the mean beside the baseline's. It warns where a sign test, at that `risk`, finds it notably worse."""
    ours, theirs = tests.metric_values(entry, metric)
    known = ~np.isnan(ours) if theirs is None else ~np.isnan(ours + theirs)
    if not known.any():
        return
    mean = float(ours[known].mean())
    name = f"metric-mean/{entry.scenario.id}/{metric.name}"
    episodes = count(int(known.sum()), "episode")
    finding = f"In {entry.scenario.id} its mean {metric.name} was {_amount(mean, metric)} over {episodes}"
    if theirs is None:
        if not metric.accept:
            yield Check(name=name, status="info", reason=f"{finding}.", numbers={"mean": mean})
        return
    usual = float(theirs[known].mean())
    worse_by = (ours - theirs)[known] * (1 if metric.better == "lower" else -1)
    finding += f", against {_amount(usual, metric)} for {baseline}"
    numbers = {"mean": mean, "baseline": usual}
    is_notable = worse_by.mean() > _NOTABLE_SHARE * abs(usual)
    if is_notable and sign_test(int((worse_by > 0).sum()), int((worse_by < 0).sum())) < risk:
        how_much = f"{percent(worse_by.mean() / abs(usual))} worse" if usual else "worse"
        reason = f"{finding}, which is {how_much}. To hold a checkpoint for that, set `worse_by_at_most` on the metric."
        yield Check(name=name, status="warn", reason=reason, numbers=numbers)
    elif not metric.accept:
        yield Check(name=name, status="info", reason=f"{finding}.", numbers=numbers)
