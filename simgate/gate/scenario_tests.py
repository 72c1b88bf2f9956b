"""Test the simulated episodes against each scenario's thresholds and against the baseline.

`allocation` asks them which scenarios need more episodes, and `checks.scenarios` puts their results into words.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simgate.arrays import Floats
from simgate.gate.checks.check import Status, judge_at_least, judge_at_most
from simgate.gate.interim_analyses import InterimAnalyses, may_stop
from simgate.gate.metric_tests import MetricTest, MetricValues, first_values, judge_metric, metric_limits
from simgate.gate.outcomes import SUCCESS_ROW, OutcomeArrays, PairedCounts
from simgate.gate.rates import Rate
from simgate.policies.lineup import Lineup
from simgate.scenarios.suite import MetricCriterion, Suite, SuiteEntry
from simgate.stats import betting, binomial
from simgate.workspace.settings import GateSettings


class RateTest(NamedTuple):
    """The result of testing a rate against its threshold."""

    status: Status
    rate: Rate
    hold_rate: Rate
    """The same rate, with bounds at the confidence that a hold takes."""


class LossTest(NamedTuple):
    """The result of testing by how much the candidate's success rate is below the baseline's."""

    status: Status
    pairs: PairedCounts
    lower: float
    """The lower bound on that loss, at the confidence that a hold takes."""
    upper: float
    """The upper bound on that loss, at the gate's confidence."""


class ScenarioTests:
    """The statistical tests on one task's scenarios.

    A pass is at the gate's confidence and needs no correction, since `ship` takes every test to pass. Any one hold is
    enough for the verdict `hold`, so the tests share the risk of a false hold, by Bonferroni's correction.
    """

    def __init__(
        self, suite: Suite, outcomes: OutcomeArrays, lineup: Lineup, settings: GateSettings, metrics: MetricValues
    ) -> None:
        self._metrics = metrics
        self.has_baseline = lineup.distinct_baseline is not None
        self.task = lineup.task
        self.family = settings.family_of(lineup.task)
        self.suite = suite
        self.settings = settings
        self.analyses = InterimAnalyses(suite, outcomes, settings.confidence)
        self.entries = suite.of_task(lineup.task)
        self.judged = [entry for entry in self.entries if entry.role == "thresholds"]
        self.watched = [entry for entry in self.entries if entry.role == "watch"]
        # The candidate's hash, and then the baseline's if that is another checkpoint.
        self.checkpoint_hashes = [
            checkpoint.sha256 for checkpoint in (lineup.candidate, lineup.distinct_baseline) if checkpoint
        ]
        self.hold_confidence = settings.hold_confidence(self._count_tests() * len(lineup.candidate.tasks))

    def _count_tests(self) -> int:
        """Count this task's tests that can hold the candidate."""
        tests = 2 * len(self.judged)  # Success and violations.
        if self.has_baseline:
            tests += len(self.judged) + 1  # The regression in each scenario, and over all of them.
            tests += 2 * len(self.watched)  # Success and violations, against the baseline's.
        for entry in self.judged:
            for metric in entry.metrics:
                tests += len(metric_limits(metric, self.has_baseline))
        return tests

    def threshold_tests(self, entry: SuiteEntry) -> tuple[RateTest, RateTest]:
        """Test the candidate's success rate and its violation rate against the scenario's thresholds."""
        counts = self.analyses.outcome_counts(self.checkpoint_hashes[0], entry)
        anytime = may_stop(self.suite, entry)
        success, violations = counts.rates(self.settings.confidence, anytime)
        hold_success, hold_violations = counts.rates(self.hold_confidence, anytime)

        success_status = judge_at_least(success, hold_success, entry.success_at_least)
        violations_status: Status = "not_applicable"
        if entry.has_violations or counts.violations:  # A crash is a violation even in a task that defines none.
            violations_status = judge_at_most(violations, hold_violations, entry.violations_at_most)
        return RateTest(success_status, success, hold_success), RateTest(violations_status, violations, hold_violations)

    def metric_values(self, entry: SuiteEntry, metric: MetricCriterion) -> tuple[Floats, Floats | None]:
        """Return the candidate's values of a metric, and the baseline's if there is a baseline."""
        count = self.analyses.requested_count(entry, *self.checkpoint_hashes)
        values = [
            first_values(self._metrics, (sha256, entry.scenario.id, metric.name), count)
            for sha256 in self.checkpoint_hashes
        ]
        baseline_values = values[1] if self.has_baseline else None
        return values[0], baseline_values

    def metric_tests(self, entry: SuiteEntry) -> list[MetricTest]:
        """Test each threshold on the scenario's metrics."""
        tests: list[MetricTest] = []
        for metric in entry.metrics:
            if metric.accept:
                candidate_values, baseline_values = self.metric_values(entry, metric)
                tests += judge_metric(
                    metric, candidate_values, baseline_values, self.settings.confidence, self.hold_confidence
                )
        return tests

    def paired_counts(self, entry: SuiteEntry, row: int) -> PairedCounts:
        """Count the candidate's losses and gains against the baseline, in one row of the outcome flags."""
        count = self.analyses.requested_count(entry, *self.checkpoint_hashes)
        candidate_flags, baseline_flags = [
            self.analyses.flags(sha256, entry, count) for sha256 in self.checkpoint_hashes
        ]
        return PairedCounts.of(candidate_flags[row], baseline_flags[row])

    def regression(self, entry: SuiteEntry) -> LossTest:
        """Test whether the candidate's success in the scenario is within the margin of the baseline's."""
        pairs = self.paired_counts(entry, SUCCESS_ROW)
        confidences = (self.settings.confidence, self.hold_confidence)
        return _test_loss(pairs, self.settings.regression_margin, confidences, anytime=may_stop(self.suite, entry))

    def stopping_status(self, entry: SuiteEntry) -> Status:
        """Return `hold` if the scenario holds the candidate, `insufficient` if a test is open, and else `pass`.

        Outside a family, a missed success threshold may only warn, so it is no reason to leave other tests open.
        """
        success, violations = self.threshold_tests(entry)
        statuses = [violations.status]
        statuses += [test.status for test in self.metric_tests(entry)]
        if self.has_baseline:
            statuses.append(self.regression(entry).status)
        if self.family or success.status == "insufficient":
            statuses.append(success.status)
        if "hold" in statuses:
            return "hold"
        return "insufficient" if "insufficient" in statuses else "pass"

    def looks_like_a_miss(self, entry: SuiteEntry) -> bool:
        """Say whether the plain rate of successes, violations or losses is on the wrong side of its threshold."""
        counts = self.analyses.outcome_counts(self.checkpoint_hashes[0], entry)
        if counts.successes < entry.success_at_least * counts.finished:
            return True
        if counts.violations > entry.violations_at_most * counts.judged:
            return True
        if not self.has_baseline:
            return False
        pairs = self.paired_counts(entry, SUCCESS_ROW)
        return pairs.losses - pairs.gains > self.settings.regression_margin * pairs.count


def overall_regression(tasks: Sequence[ScenarioTests]) -> LossTest:
    """Test the regression over all scenarios with thresholds, of one task or of a family's that have a baseline.

    Each scenario weighs the same, however far it ran. Two scenarios of a task with the same conditions count once.
    """
    scenarios = [(tests, entry) for tests in tasks for entry in tests.judged]
    common_count = min(tests.analyses.requested_count(entry, *tests.checkpoint_hashes) for tests, entry in scenarios)
    distinct = {
        (tests.task, entry.scenario.purpose, entry.scenario.conditions): (tests, entry) for tests, entry in scenarios
    }
    candidate_successes = []
    baseline_successes = []
    for tests, entry in distinct.values():
        candidate_sha256, baseline_sha256 = tests.checkpoint_hashes
        candidate_successes.append(tests.analyses.flags(candidate_sha256, entry, common_count)[SUCCESS_ROW])
        baseline_successes.append(tests.analyses.flags(baseline_sha256, entry, common_count)[SUCCESS_ROW])
    pairs = PairedCounts.of(np.concatenate(candidate_successes), np.concatenate(baseline_successes))

    settings = tasks[0].settings
    confidences = (settings.confidence, max(tests.hold_confidence for tests in tasks))
    anytime = any(may_stop(tests.suite, entry) for tests, entry in scenarios)
    return _test_loss(pairs, settings.overall_regression_margin, confidences, anytime)


def _test_loss(pairs: PairedCounts, margin: float, confidences: tuple[float, float], anytime: bool) -> LossTest:
    """Compare the loss with the margin. Errors count against the candidate for a pass, and for it for a hold."""
    confidence, hold_confidence = confidences
    loss_bounds = betting.paired_loss_bounds if anytime else binomial.paired_loss_bounds
    lower, _ = loss_bounds(pairs.losses, pairs.best_gains, pairs.count, hold_confidence)
    _, upper = loss_bounds(pairs.worst_losses, pairs.gains, pairs.count, confidence)
    status: Status = "insufficient"
    if upper <= margin:
        status = "pass"
    elif lower > margin:
        status = "hold"
    return LossTest(status, pairs, lower, upper)
