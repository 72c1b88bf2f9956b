"""Checks on simulated episodes: thresholds, regression, and the scenarios that were generated from incidents.

`scenario_tests` does the statistics for thresholds and regression. This module turns its results into checks.
"""

import bisect
from collections.abc import Iterator, Sequence
from typing import Literal

from simgate.gate.checks.check import Check, Status
from simgate.gate.checks.metrics import check_metrics
from simgate.gate.interim_analyses import may_stop
from simgate.gate.metric_tests import MetricValues
from simgate.gate.outcomes import CLEAN_ROW, SUCCESS_ROW, OutcomeArrays, PairedCounts
from simgate.gate.scenario_tests import LossTest, RateTest, ScenarioTests, overall_regression
from simgate.policies.lineup import Lineup
from simgate.scenarios.suite import Suite, SuiteEntry
from simgate.stats import betting, binomial
from simgate.system.text import count, percent, percentage_points
from simgate.workspace.settings import MAX_EPISODES, GateSettings

_Side = Literal["at least", "at most"]
"""The side of its threshold on which a rate has to lie."""


class ScenarioChecks:
    """The checks on one task's scenarios. Iterate over it to get them."""

    def __init__(
        self,
        suite: Suite,
        outcomes: OutcomeArrays,
        lineup: Lineup,
        settings: GateSettings,
        trusted: bool,
        metrics: MetricValues | None = None,
    ) -> None:
        """Set up the tests. `trusted` says that the simulator's level is `gate`."""
        self._suite = suite
        self._lineup = lineup
        self._settings = settings
        self._trusted = trusted
        self.outcomes = outcomes
        self.tests = ScenarioTests(suite, outcomes, lineup, settings, metrics or {})

    def __iter__(self) -> Iterator[Check]:
        tests = self.tests
        baseline = self._lineup.distinct_baseline
        yield from self._check_missing_evidence()
        for entry in tests.judged:
            success, violations = tests.threshold_tests(entry)
            yield self._check_success(entry, success)
            yield self._check_violations(entry, violations)
            if baseline:
                yield _check_regression(
                    name=f"regression/{entry.scenario.id}",
                    where=f"In {entry.scenario.id}",
                    baseline=baseline.name,
                    test=tests.regression(entry),
                    margin=self._settings.regression_margin,
                )
        yield from self._check_overall_regression()
        yield from check_metrics(tests, baseline.name if baseline else None)
        for entry in tests.watched:
            yield self._check_watched(entry)
        for entry in tests.entries:
            if entry.role == "inform":
                yield self._report_rates(f"inform/{entry.scenario.id}", entry, entry.why)

    def conditions_to_promote(self) -> list[str]:
        """Return the conditions of the watched scenarios whose thresholds the candidate meets."""
        return sorted(entry.scenario.conditions for entry in self.tests.watched if self._meets_thresholds(entry))

    def _meets_thresholds(self, entry: SuiteEntry) -> bool:
        return all(test.status in ("pass", "not_applicable") for test in self.tests.threshold_tests(entry))

    def _check_missing_evidence(self) -> Iterator[Check]:
        """Block if no scenario has thresholds, or if an imported scenario lacks a checkpoint's episodes."""
        tests = self.tests
        lineup = self._lineup
        if not tests.judged:
            advice = "Add one to the library, such as the nominal scene."
            reason = f"No scenario of the task {lineup.task} has thresholds. {advice}"
            yield Check(name="suite", status="insufficient", reason=reason)
        for entry in (*tests.judged, *tests.watched):
            if entry.imported and not tests.analyses.requested_count(entry, *tests.checkpoint_hashes):
                candidate_has_episodes = tests.analyses.requested_count(entry, lineup.candidate.sha256) > 0
                lacking = (
                    lineup.distinct_baseline
                    if candidate_has_episodes and lineup.distinct_baseline
                    else lineup.candidate
                )
                reason = f"No episode of {lacking.name} has been imported for {entry.scenario.id}."
                yield Check(name=f"imported/{entry.scenario.id}", status="insufficient", reason=reason)

    def _check_success(self, entry: SuiteEntry, test: RateTest) -> Check:
        """Judge the success rate.

        While the simulator's level is below `gate`, real trials decide on success, so a miss here only warns. A result
        that errors leave open still blocks, and so does a miss on a must-fix incident that no stratum mirrors. A task
        of a family has too few trials of its own to decide, so its episodes always do.
        """
        status = test.status
        threshold = entry.success_at_least
        finding = self._describe_rate(entry, test, threshold, "at least")
        is_miss = status == "hold" or (status == "insufficient" and not test.rate.errors)
        if is_miss and not self._trusted and not self.tests.family:
            if entry.must_fix and not entry.scenario.mirrors:
                status = "insufficient"
                finding += (
                    "; while the simulator's level is below `gate` that cannot be a `hold`, but it blocks `ship` "
                    "because the scenario covers a must-fix incident that no stratum of real trials mirrors"
                )
            else:
                status = "warn"
                finding += "; that only warns while the simulator's level is below `gate`"
        return Check(
            name=f"success/{entry.scenario.id}",
            status=status,
            reason=f"In {entry.scenario.id} it succeeded in {test.rate}, {finding}.",
            rate=test.rate,
            threshold=threshold,
        )

    def _check_violations(self, entry: SuiteEntry, test: RateTest) -> Check:
        scenario_id = entry.scenario.id
        name = f"violations/{scenario_id}"
        if test.status == "not_applicable":
            return Check(name=name, status=test.status, reason=f"In {scenario_id} nothing counts as a violation.")
        threshold = entry.violations_at_most
        finding = self._describe_rate(entry, test, threshold, "at most")
        reason = f"In {scenario_id} it had a violation in {test.rate}, {finding}."
        if test.status == "insufficient" and entry.imported:
            tally = self.tests.analyses.outcome_counts(self._lineup.candidate.sha256, entry)
            unjudged = tally.finished - tally.judged
            if unjudged:
                reason = (
                    f"In {scenario_id}, {count(unjudged, 'imported episode')} did not say whether there was a "
                    "violation: import them with that column, or write `violation: none` in the task's file."
                )
        return Check(name=name, status=test.status, reason=reason, rate=test.rate, threshold=threshold)

    def _describe_rate(self, entry: SuiteEntry, test: RateTest, threshold: float, side: _Side) -> str:
        """Return the clause that compares a rate's bounds with its threshold."""
        status, rate, strict = test
        is_floor = side == "at least"
        needs = f"and it needs {side} {percent(threshold)}"
        if status == "pass":
            bound = f"at least {percent(rate.lower)}" if is_floor else f"at most {percent(rate.upper)}"
            return f"so the true rate is {bound}, {needs}"
        if status == "hold":
            bound = f"at most {percent(strict.upper)}" if is_floor else f"at least {percent(strict.lower)}"
            return f"so the true rate is {bound}, {needs}"

        finding = f"which leaves the true rate between {percent(rate.lower)} and {percent(rate.upper)}, {needs}"
        misses_before_correction = rate.upper < threshold if is_floor else rate.lower > threshold
        if misses_before_correction:
            return f"{finding}; after correcting for the number of checks, that is not yet enough for a `hold`"
        good_share = threshold if is_floor else 1 - threshold
        if good_share >= 1:
            return f"{finding}, which no number of episodes can show"
        fewest = self._fewest_episodes_to_pass(entry, good_share)
        if fewest > rate.finished + rate.errors:
            return f"{finding}, which takes {fewest:,} episodes or more to show"
        return finding

    def _fewest_episodes_to_pass(self, entry: SuiteEntry, good_share: float) -> int:
        """Return the number of episodes from which a flawless run shows a rate of at least `good_share`."""
        lower_bound = betting.rate_lower_bound if may_stop(self._suite, entry) else binomial.lower_bound
        confidence = self._settings.confidence
        return bisect.bisect_left(range(100 * MAX_EPISODES), good_share, key=lambda n: lower_bound(n, n, confidence))

    def _check_overall_regression(self) -> Iterator[Check]:
        lineup = self._lineup
        if lineup.lost_baseline:
            reason = (
                f"An earlier decision had {lineup.lost_baseline} as its baseline, by the alias `production`, and "
                "nothing has that alias now. Name the baseline in params.yaml, or set `baseline: none`."
            )
            yield Check(name="regression", status="insufficient", reason=reason)
        elif not lineup.distinct_baseline:
            why = "The candidate is the baseline" if lineup.baseline else "There is no baseline"
            yield Check(name="regression", status="not_applicable", reason=f"{why}, so regression does not apply.")
        elif not self.tests.family:
            yield from check_overall_regression([self.tests], lineup.distinct_baseline.name)

    def _check_watched(self, entry: SuiteEntry) -> Check:
        """Judge a scenario that has no thresholds yet. Without a baseline it can only inform or warn."""
        name = f"incident/{entry.scenario.id}"
        if self._lineup.distinct_baseline:
            return self._compare_watched(name, entry, self._lineup.distinct_baseline.name)
        success, violations = self.tests.threshold_tests(entry)
        check = self._report_rates(name, entry, "It has no thresholds yet, and there is no baseline to compare with.")
        if success.rate.upper < entry.success_at_least or violations.rate.lower > entry.violations_at_most:
            return check.model_copy(update={"status": "warn"})
        return check

    def _compare_watched(self, name: str, entry: SuiteEntry, baseline: str) -> Check:
        """Test whether the candidate is worse than the baseline, on success and on violations (McNemar's exact test).

        Errors count for the candidate toward a hold, and against it toward a pass.
        """
        tests = self.tests
        # Each scenario takes two tests. Sharing the risk among them keeps chance from stopping an equal checkpoint.
        alpha = (1 - self._settings.confidence) / (2 * len(tests.watched))
        pairs = {"success": tests.paired_counts(entry, SUCCESS_ROW)}
        if entry.has_violations:
            pairs["violations"] = tests.paired_counts(entry, CLEAN_ROW)
        best_case_p = {}
        worst_case_p = {}
        for measure, counts in pairs.items():
            best_case_p[measure] = binomial.sign_test(counts.losses, counts.best_gains)
            worst_case_p[measure] = binomial.sign_test(counts.worst_losses, counts.gains)

        is_shown_worse = min(best_case_p.values()) < 1 - tests.hold_confidence
        p_values = best_case_p if is_shown_worse else worst_case_p
        measure = min(p_values, key=p_values.__getitem__)
        status: Status
        if is_shown_worse:
            status = "hold"
            finding = "which shows it to be worse"
        elif worst_case_p[measure] < alpha:
            status = "insufficient"
            if best_case_p[measure] < alpha:
                finding = "so it is likely to be worse"
            else:
                finding = "and the episodes in error could hide that it is worse"
        else:
            status = "pass"
            finding = "which does not show it to be worse"
            if not self._meets_thresholds(entry):
                finding += ", though it does not yet meet the thresholds there"

        success, _ = tests.threshold_tests(entry)
        reason = f"In {entry.scenario.id} {_describe_pairs(pairs[measure], baseline, measure)}, {finding}."
        numbers = {**pairs[measure].numbers, "p_value": p_values[measure], "alpha": alpha}
        return Check(name=name, status=status, reason=reason, rate=success.rate, numbers=numbers)

    def _report_rates(self, name: str, entry: SuiteEntry, why: str) -> Check:
        """Return a check that only informs. `why` is a sentence that says why the scenario decides nothing."""
        success, violations = self.tests.analyses.rates(self._lineup.candidate.sha256, entry)
        reason = (
            f"In {entry.scenario.id} it succeeded in {success} and had {count(violations.events, 'violation')}. {why}"
        )
        return Check(name=name, status="info", reason=reason, rate=success)


def check_overall_regression(tasks: Sequence[ScenarioTests], baseline: str) -> Iterator[Check]:
    """Judge the regression over all scenarios with thresholds of these tasks, which all have a baseline."""
    scenario_count = sum(len(tests.judged) for tests in tasks)
    if scenario_count:
        yield _check_regression(
            name="regression",
            where=f"Over {count(scenario_count, 'scenario')} with thresholds",
            baseline=baseline,
            test=overall_regression(tasks),
            margin=tasks[0].settings.overall_regression_margin,
        )


def _check_regression(name: str, where: str, baseline: str, test: LossTest, margin: float) -> Check:
    status, pairs, lower, upper = test
    if status == "pass":
        finding = f"it is at most {percentage_points(upper)} worse" if upper > 0 else "it is no worse"
    elif status == "hold":
        finding = f"it is at least {percentage_points(lower)} worse"
    else:
        finding = f"it may be as much as {percentage_points(upper)} worse"
    score = _describe_pairs(pairs, baseline)
    if pairs.has_errors and status != "hold":
        score += ", with errors counted against it"
    reason = f"{where} {score}, so {finding}, and the margin is {percentage_points(margin)}."
    numbers = {**pairs.numbers, "loss_lower": lower, "loss_upper": upper}
    return Check(name=name, status=status, reason=reason, threshold=margin, numbers=numbers)


def _describe_pairs(pairs: PairedCounts, baseline: str, measure: str | None = None) -> str:
    episodes = f"episodes on {measure}" if measure else "episodes"
    return f"it lost {pairs.losses:,} and won {pairs.gains:,} of {pairs.count:,} {episodes} against {baseline}"
