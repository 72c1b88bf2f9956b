"""Test the simulated episodes against each scenario's thresholds and against the baseline.

The tests also say which scenarios need more episodes. `checks.scenarios` puts their results into words.
"""

from typing import NamedTuple

import numpy as np

from simgate.arrays import Floats
from simgate.gate.checks.check import Status, judge_at_least, judge_at_most
from simgate.gate.interim_analyses import InterimAnalyses, may_stop, next_analysis_count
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
        self._has_baseline = lineup.distinct_baseline is not None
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
        if self._has_baseline:
            tests += len(self.judged) + 1  # The regression in each scenario, and over all of them.
            tests += 2 * len(self.watched)  # Success and violations, against the baseline's.
        for entry in self.judged:
            for metric in entry.metrics:
                tests += len(metric_limits(metric, self._has_baseline))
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
        baseline_values = values[1] if self._has_baseline else None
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
        return self._test_loss(pairs, self.settings.regression_margin, anytime=may_stop(self.suite, entry))

    def overall_regression(self) -> LossTest:
        """Test the regression over all scenarios that have thresholds.

        Each scenario weighs the same, however far it ran. Two scenarios with the same conditions count once.
        """
        common_count = min(self.analyses.requested_count(entry, *self.checkpoint_hashes) for entry in self.judged)
        by_conditions = {(entry.scenario.purpose, entry.scenario.conditions): entry for entry in self.judged}
        successes = []
        for sha256 in self.checkpoint_hashes:
            rows = [self.analyses.flags(sha256, entry, common_count)[SUCCESS_ROW] for entry in by_conditions.values()]
            successes.append(np.concatenate(rows))
        candidate_successes, baseline_successes = successes
        pairs = PairedCounts.of(candidate_successes, baseline_successes)
        anytime = any(may_stop(self.suite, entry) for entry in self.judged)
        return self._test_loss(pairs, self.settings.overall_regression_margin, anytime)

    def _test_loss(self, pairs: PairedCounts, margin: float, anytime: bool) -> LossTest:
        """Compare the loss with the margin. Errors count against the candidate for a pass, and for it for a hold."""
        loss_bounds = betting.paired_loss_bounds if anytime else binomial.paired_loss_bounds
        lower, _ = loss_bounds(pairs.losses, pairs.best_gains, pairs.count, self.hold_confidence)
        _, upper = loss_bounds(pairs.worst_losses, pairs.gains, pairs.count, self.settings.confidence)
        status: Status = "insufficient"
        if upper <= margin:
            status = "pass"
        elif lower > margin:
            status = "hold"
        return LossTest(status, pairs, lower, upper)

    def next_counts(self) -> dict[str, int]:
        """Return the count at the next interim analysis, for each scenario that more episodes could help to decide."""
        entries = [entry for entry in self.judged if not entry.imported]
        if not entries:
            return {}
        done_counts = [self.analyses.requested_count(entry) for entry in entries]
        statuses = [self._stopping_status(entry) for entry in entries]

        # The overall regression takes the same count from every scenario, so those with the fewest must all go on.
        # That is wasted once any scenario holds the checkpoint.
        fewest = min(done_counts)
        overall_needs_more = (
            self._has_baseline
            and all(entry.episodes > fewest for entry in entries)
            and "hold" not in statuses
            and self.overall_regression().status == "insufficient"
        )

        next_counts = {}
        for entry, done, status in zip(entries, done_counts, statuses, strict=True):
            needs_more = status == "insufficient" or (overall_needs_more and done == fewest)
            if needs_more and done < entry.episodes:
                next_counts[entry.scenario.id] = next_analysis_count(self.suite, entry, done)
        return next_counts

    def _stopping_status(self, entry: SuiteEntry) -> Status:
        """Return `hold` if the scenario holds the candidate, `insufficient` if a test is open, and else `pass`.

        A missed success threshold may only warn, so it is no reason to leave the scenario's other tests open.
        """
        success, violations = self.threshold_tests(entry)
        other_statuses = [violations.status]
        other_statuses += [test.status for test in self.metric_tests(entry)]
        if self._has_baseline:
            other_statuses.append(self.regression(entry).status)
        if "hold" in other_statuses:
            return "hold"
        if success.status == "insufficient" or "insufficient" in other_statuses:
            return "insufficient"
        return "pass"
