"""The checks on simulated episodes: thresholds, regression, and scenarios made from incidents."""

import bisect
from collections.abc import Iterator

from simgate.gate.checks.check import Check, Status
from simgate.gate.checks.metrics import check_metrics
from simgate.gate.interim_analyses import may_stop
from simgate.gate.metric_tests import MetricValues
from simgate.gate.outcomes import CLEAN, SUCCEEDED, OutcomeArrays, PairedCounts
from simgate.gate.scenario_tests import LossTest, RateTest, ScenarioTests
from simgate.policies.lineup import Lineup
from simgate.scenarios.suite import Suite, SuiteEntry
from simgate.stats import betting, binomial
from simgate.system.text import count, percent, points
from simgate.workspace.settings import MAX_EPISODES, GateSettings


class ScenarioChecks:
    def __init__(
        self,
        suite: Suite,
        outcomes: OutcomeArrays,
        lineup: Lineup,
        settings: GateSettings,
        trusted: bool,
        metrics: MetricValues | None = None,
    ) -> None:
        """`trusted` says that the simulator's level is `gate`."""
        self._suite, self._lineup, self._settings, self._trusted = suite, lineup, settings, trusted
        self.tests = ScenarioTests(suite, outcomes, lineup, settings, metrics or {})

    def __iter__(self) -> Iterator[Check]:
        tests, lineup = self.tests, self._lineup
        if not tests.judged:
            advice = "Add one to the library, such as the nominal scene."
            reason = f"No scenario of the task {lineup.task} has thresholds. {advice}"
            yield Check(name="suite", status="insufficient", reason=reason)
        for entry in (*tests.judged, *tests.watched):
            if entry.imported and not tests.looks.ordered(entry, *tests.both):
                who = lineup.rival if tests.looks.ordered(entry, tests.both[0]) else lineup.candidate
                reason = f"No episode of {who and who.name} has been imported for {entry.scenario.id}."
                yield Check(name=f"imported/{entry.scenario.id}", status="insufficient", reason=reason)
        for entry in tests.judged:
            (success, violations), name = tests.thresholds(entry), entry.scenario.id
            yield self._success(entry, success)
            yield self._violations(entry, violations)
            if lineup.rival:
                margin = self._settings.regression_margin
                yield self._regression(f"regression/{name}", f"In {name}", tests.regression(entry), margin)
        yield from self._overall_regression()
        yield from check_metrics(tests, lineup.rival.name if lineup.rival else None)
        yield from map(self._watch, tests.watched)
        yield from (self._inform(f"inform/{e.scenario.id}", e, e.why) for e in tests.entries if e.role == "inform")

    def earned(self) -> list[str]:
        """The conditions of the watched scenarios whose thresholds the candidate meets."""
        return sorted(entry.scenario.conditions for entry in self.tests.watched if self._meets_thresholds(entry))

    def _meets_thresholds(self, entry: SuiteEntry) -> bool:
        return all(test.status in ("pass", "not_applicable") for test in self.tests.thresholds(entry))

    def _success(self, entry: SuiteEntry, test: RateTest) -> Check:
        (status, rate, _), threshold = test, entry.success_at_least
        finding = self._finding(entry, test, threshold, "at least")
        if not self._trusted and (status == "hold" or (status == "insufficient" and not rate.errors)):
            status, finding = "warn", f"{finding}, which only warns while the simulator's level is below `gate`"
            if entry.must_fix and not entry.scenario.mirrors:
                status = "insufficient"
                finding = finding.replace("only warns", "cannot hold it") + (
                    "; but this stands for a must-fix incident, and no stratum of real trials mirrors it"
                )
        reason = f"In {entry.scenario.id} it succeeded in {rate}, {finding}."
        return Check(name=f"success/{entry.scenario.id}", status=status, reason=reason, rate=rate, threshold=threshold)

    def _violations(self, entry: SuiteEntry, test: RateTest) -> Check:
        (status, rate, _), threshold, name = test, entry.violations_at_most, entry.scenario.id
        if status == "not_applicable":
            return Check(name=f"violations/{name}", status=status, reason=f"In {name} nothing counts as a violation.")
        reason = f"In {name} it had a violation in {rate}, {self._finding(entry, test, threshold, 'at most')}."
        if status == "insufficient" and entry.imported:
            tally = self.tests.looks.tally(self.tests.both[0], entry)
            if unjudged := tally.finished - tally.judged:
                reason = (
                    f"In {name}, {count(unjudged, 'imported episode')} did not say whether there was a violation: "
                    "import them with that column, or write `violation: none` in the task's file."
                )
        return Check(name=f"violations/{name}", status=status, reason=reason, rate=rate, threshold=threshold)

    def _finding(self, entry: SuiteEntry, test: RateTest, threshold: float, side: str) -> str:
        (status, rate, strict), needs = test, f"and it needs {side} {percent(threshold)}"
        if status != "insufficient":
            shown, is_lower = rate if status == "pass" else strict, (status == "pass") == (side == "at least")
            bound = f"at least {percent(shown.lower)}" if is_lower else f"at most {percent(shown.upper)}"
            return f"so the true rate is {bound}, {needs}"
        finding = f"which leaves the true rate between {percent(rate.lower)} and {percent(rate.upper)} {needs}"
        if rate.upper < threshold if side == "at least" else rate.lower > threshold:
            return f"{finding}; among so many checks, that is not yet enough to hold it"
        if (good := threshold if side == "at least" else 1 - threshold) >= 1:
            return f"{finding}, which no count of episodes can show"
        bound_of = betting.rate_bound if may_stop(self._suite, entry) else binomial.lower_bound
        least = bisect.bisect_left(
            range(100 * MAX_EPISODES), good, key=lambda n: bound_of(n, n, self._settings.confidence)
        )
        return f"{finding}, which takes {least:,} episodes or more" if least > rate.finished + rate.errors else finding

    def _overall_regression(self) -> Iterator[Check]:
        if lost := self._lineup.lost_baseline:
            reason = (
                f"An earlier decision had {lost} as its baseline, by the alias `production`, and nothing has "
                "that alias now. Name the baseline in params.yaml, or set `baseline: none`."
            )
            yield Check(name="regression", status="insufficient", reason=reason)
        elif not self._lineup.rival:
            why = "The candidate is the baseline" if self._lineup.baseline else "There is no baseline"
            yield Check(name="regression", status="not_applicable", reason=f"{why}, so regression does not apply.")
        elif judged := self.tests.judged:
            where, margin = (
                f"Over {count(len(judged), 'scenario')} with thresholds",
                self._settings.overall_regression_margin,
            )
            yield self._regression("regression", where, self.tests.overall_regression(), margin)

    def _regression(self, name: str, where: str, test: LossTest, margin: float) -> Check:
        status, pairs, lower, upper = test
        finding = {
            "pass": f"it is at most {points(upper)} worse" if upper > 0 else "it is no worse",
            "hold": f"it is at least {points(lower)} worse",
            "insufficient": f"it may be as much as {points(upper)} worse",
        }[status]
        errors = ", errors counted against it" if pairs.errors and status != "hold" else ""
        reason = f"{where} {self._score(pairs)}{errors}, so {finding}, and the margin is {points(margin)}."
        numbers = {**pairs.numbers, "loss_lower": lower, "loss_upper": upper}
        return Check(name=name, status=status, reason=reason, threshold=margin, numbers=numbers)

    def _score(self, pairs: PairedCounts, on: str = "") -> str:
        assert self._lineup.rival
        return (
            f"it lost {pairs.losses:,} and won {pairs.gains:,} of {pairs.count:,} "
            f"episodes{on} against {self._lineup.rival.name}"
        )

    def _watch(self, entry: SuiteEntry) -> Check:
        name, (success, violations) = f"incident/{entry.scenario.id}", self.tests.thresholds(entry)
        if not self._lineup.rival:
            check = self._inform(name, entry, "It has no thresholds yet, and no other baseline to be compared with.")
            missed = success.rate.upper < entry.success_at_least or violations.rate.lower > entry.violations_at_most
            return check.model_copy(update={"status": "warn"}) if missed else check
        # Each scenario takes two tests. Sharing the risk among them keeps chance from stopping an equal checkpoint.
        alpha = (1 - self._settings.confidence) / (2 * len(self.tests.watched))
        rows = {" on success": SUCCEEDED} | ({" on violations": CLEAN} if entry.has_violations else {})
        tests = {on: self.tests.pairs(entry, row) for on, row in rows.items()}
        best = {on: binomial.sign_test(pairs.losses, pairs.best_gains) for on, pairs in tests.items()}
        worst = {on: binomial.sign_test(pairs.worst_losses, pairs.gains) for on, pairs in tests.items()}
        held = min(best.values()) < 1 - self.tests.strict
        status: Status = "hold" if held else "insufficient" if min(worst.values()) < alpha else "pass"
        chances = best if held else worst
        on = min(chances, key=chances.__getitem__)
        finding = {
            "pass": "which does not show it to be worse",
            "hold": "which shows it to be worse",
            "insufficient": "so it is likely to be worse"
            if best[on] < alpha
            else "and the episodes in error could hide that it is worse",
        }[status]
        if status == "pass" and not self._meets_thresholds(entry):
            finding += ", though it does not yet meet the thresholds there"
        reason = f"In {entry.scenario.id} {self._score(tests[on], on)}, {finding}."
        numbers = {**tests[on].numbers, "p_value": chances[on], "alpha": alpha}
        return Check(name=name, status=status, reason=reason, rate=success.rate, numbers=numbers)

    def _inform(self, name: str, entry: SuiteEntry, why: str) -> Check:
        success, violations = self.tests.looks.rates(self.tests.both[0], entry)
        reason = (
            f"In {entry.scenario.id} it succeeded in {success} and had {count(violations.events, 'violation')}. {why}"
        )
        return Check(name=name, status="info", reason=reason, rate=success)
