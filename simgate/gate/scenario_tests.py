"""What the simulated episodes show, and which scenarios need more. `scenario_checks` puts it into words."""

from typing import NamedTuple

import numpy as np

from simgate.arrays import Floats
from simgate.gate.checks.check import Status, at_least, at_most
from simgate.gate.interim_analyses import InterimAnalyses, may_stop, next_look
from simgate.gate.metric_tests import MetricTest, MetricValues, demands_of, first_values, judge_metric
from simgate.gate.outcomes import SUCCEEDED, OutcomeArrays, PairedCounts
from simgate.gate.rates import Rate
from simgate.policies.lineup import Lineup
from simgate.scenarios.suite import MetricCriterion, Suite, SuiteEntry
from simgate.stats import betting, binomial
from simgate.workspace.settings import GateSettings


class RateTest(NamedTuple):
    status: Status
    rate: Rate
    strict: Rate
    """At the confidence that a hold takes."""


class LossTest(NamedTuple):
    status: Status
    pairs: PairedCounts
    lower: float
    """At the confidence that a hold takes."""
    upper: float


class ScenarioTests:
    """A pass needs no correction, since `ship` takes every one. Any one hold is enough, so those share their risk."""

    def __init__(
        self, suite: Suite, outcomes: OutcomeArrays, lineup: Lineup, settings: GateSettings, metrics: MetricValues
    ) -> None:
        self._metrics = metrics
        self.suite, self.settings, self.looks = suite, settings, InterimAnalyses(suite, outcomes, settings.confidence)
        self.entries, self.both = suite.of_task(lineup.task), [c.sha256 for c in (lineup.candidate, lineup.rival) if c]
        self.judged, self.watched = ([e for e in self.entries if e.role == role] for role in ("thresholds", "watch"))
        tests = 2 * len(self.judged) + (len(self.judged) + 1 + 2 * len(self.watched) if lineup.rival else 0)
        tests += sum(len(demands_of(metric, bool(lineup.rival))) for entry in self.judged for metric in entry.metrics)
        self.strict = settings.hold_confidence(tests * len(lineup.candidate.tasks))

    def thresholds(self, entry: SuiteEntry) -> tuple[RateTest, RateTest]:
        """Success and violations."""
        tally, anytime = self.looks.tally(self.both[0], entry), may_stop(self.suite, entry)
        success, violations = zip(
            tally.rates(self.settings.confidence, anytime), tally.rates(self.strict, anytime), strict=True
        )
        counted = entry.has_violations or tally.violations
        return (
            RateTest(at_least(*success, entry.success_at_least), *success),
            RateTest(at_most(*violations, entry.violations_at_most) if counted else "not_applicable", *violations),
        )

    def metric_values(self, entry: SuiteEntry, metric: MetricCriterion) -> tuple[Floats, Floats | None]:
        """Return the candidate's values, and the baseline's if there is one."""
        count = self.looks.ordered(entry, *self.both)
        ours, *theirs = (
            first_values(self._metrics, (sha256, entry.scenario.id, metric.name), count) for sha256 in self.both
        )
        return ours, theirs[0] if theirs else None

    def metrics(self, entry: SuiteEntry) -> list[MetricTest]:
        return [
            test
            for metric in entry.metrics
            if metric.accept
            for test in judge_metric(metric, *self.metric_values(entry, metric), self.settings.confidence, self.strict)
        ]

    def pairs(self, entry: SuiteEntry, row: int) -> PairedCounts:
        count = self.looks.ordered(entry, *self.both)
        return PairedCounts.of(*(self.looks.marks(sha256, entry, count)[row] for sha256 in self.both))

    def regression(self, entry: SuiteEntry) -> LossTest:
        return self._loss(self.pairs(entry, SUCCEEDED), self.settings.regression_margin, may_stop(self.suite, entry))

    def overall_regression(self) -> LossTest:
        """Each scenario weighs the same, however far it ran. Two with the same conditions count once."""
        each = min(self.looks.ordered(entry, *self.both) for entry in self.judged)
        distinct = {(entry.scenario.purpose, entry.scenario.conditions): entry for entry in self.judged}.values()
        sides = (np.concatenate([self.looks.marks(c, entry, each)[SUCCEEDED] for entry in distinct]) for c in self.both)
        anytime = any(may_stop(self.suite, entry) for entry in self.judged)
        return self._loss(PairedCounts.of(*sides), self.settings.overall_regression_margin, anytime)

    def _loss(self, pairs: PairedCounts, margin: float, anytime: bool) -> LossTest:
        bounds = (betting if anytime else binomial).paired_loss_bounds
        lower = bounds(pairs.losses, pairs.best_gains, pairs.count, self.strict)[0]
        upper = bounds(pairs.worst_losses, pairs.gains, pairs.count, self.settings.confidence)[1]
        return LossTest(
            "pass" if upper <= margin else "hold" if lower > margin else "insufficient", pairs, lower, upper
        )

    def further(self) -> dict[str, int]:
        """By scenario that more episodes could decide: the count at its next look.

        The overall regression takes more of every scenario, which is wasted once one of them holds the checkpoint.
        """
        counts = [(entry, self.looks.ordered(entry)) for entry in self.judged if not entry.imported]
        states, found = [self._state(entry) for entry, _ in counts], {}
        least = min((done for _, done in counts), default=0)
        overall = len(self.both) > 1 and bool(counts) and all(entry.episodes > least for entry, _ in counts)
        overall = overall and "hold" not in states and self.overall_regression().status == "insufficient"
        for (entry, done), state in zip(counts, states, strict=True):
            if done < entry.episodes and ((overall and done == least) or state == "insufficient"):
                found[entry.scenario.id] = next_look(self.suite, entry, done)
        return found

    def _state(self, entry: SuiteEntry) -> Status:
        """A missed success threshold may only warn, so it does not spare the others."""
        success, violations = self.thresholds(entry)
        others = [violations.status, *(test.status for test in self.metrics(entry))]
        if len(self.both) > 1:
            others.append(self.regression(entry).status)
        return "hold" if "hold" in others else "insufficient" if "insufficient" in (success.status, *others) else "pass"
