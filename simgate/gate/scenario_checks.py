"""The checks on simulated episodes: thresholds, regression, and scenarios made from incidents."""

import bisect
from collections.abc import Iterator

import polars as pl

from simgate.gate.checks import Check, Status, at_least, at_most
from simgate.gate.looks import Looks, may_stop, next_look
from simgate.gate.rates import Pairs, Rate, count_pairs, pair_up
from simgate.policies.lineup import Lineup
from simgate.scenarios.suite import Entry, Suite
from simgate.settings import MAX_EPISODES, GateSettings
from simgate.stats import betting, binomial
from simgate.stats.binomial import sign_test
from simgate.text import count, percent, points


class ScenarioChecks:
    def __init__(
        self, suite: Suite, episodes: pl.DataFrame, lineup: Lineup, settings: GateSettings, trusted: bool
    ) -> None:
        """`trusted` says that the simulator's level is `gate`."""
        self._suite, self._lineup, self._settings, self._trusted = suite, lineup, settings, trusted
        self._entries, self._looks = suite.of_task(lineup.candidate.task), Looks(suite, episodes, settings.confidence)
        self._paired = pair_up(episodes, lineup.candidate.sha256, lineup.rival.sha256 if lineup.rival else "")
        self._both = [one.sha256 for one in (lineup.candidate, lineup.rival) if one]
        self._by_scenario = self._paired.partition_by("scenario", as_dict=True)

    def __iter__(self) -> Iterator[Check]:
        judged = [entry for entry in self._entries if entry.role == "thresholds"]
        watched = [entry for entry in self._entries if entry.role == "watch"]
        if not judged:
            advice = "Add one to the library, such as the nominal scene."
            reason = f"No scenario of the task {self._lineup.candidate.task} has thresholds. {advice}"
            yield Check(name="suite", status="insufficient", reason=reason)
        for entry in (*judged, *watched):
            if entry.imported and not self._looks.ordered(entry, *self._both):
                who = self._lineup.rival if self._looks.ordered(entry, self._both[0]) else self._lineup.candidate
                reason = f"No episode of {who and who.name} has been imported for {entry.scenario.id}."
                yield Check(name=f"imported/{entry.scenario.id}", status="insufficient", reason=reason)
        for entry in judged:
            yield from self._judge(entry)
        yield from self._overall_regression(judged)
        yield from (self._watch(entry, len(watched)) for entry in watched)
        yield from (self._inform(f"inform/{e.scenario.id}", e, e.why) for e in self._entries if e.role == "inform")

    def further(self) -> dict[str, int]:
        """By scenario that more episodes could decide: the count at its next look."""
        judged = [entry for entry in self._entries if entry.role == "thresholds" and not entry.imported]
        counts, found = {entry.scenario.id: self._looks.ordered(entry) for entry in judged}, {}
        overall = any(check.status == "insufficient" and check.numbers for check in self._overall_regression(judged))
        least = min(counts.values(), default=0)
        overall &= all(entry.episodes > least for entry in judged)
        for entry in judged:
            # A missed success threshold may only warn, so it does not spare the other two.
            done, [success, *others] = counts[entry.scenario.id], [check.status for check in self._judge(entry)]
            is_open = "hold" not in others and "insufficient" in (success, *others)
            if done < entry.episodes and (is_open or (overall and done == least)):
                found[entry.scenario.id] = next_look(self._suite, entry, done)
        return found

    def _judge(self, entry: Entry) -> Iterator[Check]:
        yield self._success(entry)
        yield self._violations(entry)
        if self._lineup.rival:
            name, pairs, anytime = entry.scenario.id, self._pairs(entry, "success"), may_stop(self._suite, entry)
            yield self._regression(f"regression/{name}", f"In {name}", pairs, self._settings.regression_margin, anytime)

    def earned(self) -> list[str]:
        """The conditions of the watched scenarios whose thresholds the candidate meets."""
        return sorted(e.scenario.conditions for e in self._entries if e.role == "watch" and self._meets_thresholds(e))

    def _meets_thresholds(self, entry: Entry) -> bool:
        return self._success(entry).status == "pass" and self._violations(entry).status in ("pass", "not_applicable")

    def _rates(self, entry: Entry) -> tuple[Rate, Rate]:
        return self._looks.rates(self._lineup.candidate.sha256, entry)

    def _pairs(self, entry: Entry, column: str) -> Pairs:
        rows, ordered = (
            self._by_scenario.get((entry.scenario.id,), self._paired.clear()),
            self._looks.ordered(entry, *self._both),
        )
        return count_pairs(rows.filter(pl.col("index") < ordered) if entry.imported else rows, column, ordered)

    def _success(self, entry: Entry) -> Check:
        rate, threshold = self._rates(entry)[0], entry.success_at_least
        status = at_least(rate, threshold)
        finding = self._finding(entry, rate, status, threshold, "at least", 1 - threshold)
        if not self._trusted and (status == "hold" or (status == "insufficient" and not rate.errors)):
            status, finding = "warn", f"{finding}, which only warns while the simulator's level is below `gate`"
            if entry.must_fix and not entry.scenario.mirrors:
                status = "insufficient"
                finding = finding.replace("only warns", "cannot hold it") + (
                    "; but this stands for a must-fix incident, and no stratum of real trials mirrors it"
                )
        reason = f"In {entry.scenario.id} it succeeded in {rate}, {finding}."
        return Check(name=f"success/{entry.scenario.id}", status=status, reason=reason, rate=rate, threshold=threshold)

    def _violations(self, entry: Entry) -> Check:
        rate, threshold, name = self._rates(entry)[1], entry.violations_at_most, entry.scenario.id
        status, unjudged = at_most(rate, threshold), self._looks.tally(self._both[0], entry).unjudged
        if not entry.has_violations and not rate.events:
            reason = f"In {name} nothing counts as a violation."
            return Check(name=f"violations/{name}", status="not_applicable", reason=reason)
        if unjudged and status == "insufficient":
            reason = (
                f"In {name}, {count(unjudged, 'imported episode')} did not say whether there was a violation: import "
                "them with that column, or write `violation: none` in the task's file."
            )
            return Check(name=f"violations/{name}", status=status, reason=reason, rate=rate, threshold=threshold)
        finding = self._finding(entry, rate, status, threshold, "at most", threshold)
        reason = f"In {name} it had a violation in {rate}, {finding}."
        return Check(name=f"violations/{name}", status=status, reason=reason, rate=rate, threshold=threshold)

    def _finding(
        self, entry: Entry, rate: Rate, status: Status, threshold: float, side: str, allowed_misses: float
    ) -> str:
        bounds = {"at least": f"at least {percent(rate.lower)}", "at most": f"at most {percent(rate.upper)}"}
        needs = f"{side} {percent(threshold)}"
        if status == "pass":
            return f"so the true rate is {bounds[side]}, and it needs {needs}"
        if status == "hold":
            return (
                f"so the true rate is {bounds['at most' if side == 'at least' else 'at least']}, and it needs {needs}"
            )
        finding = (
            f"which leaves the true rate between {percent(rate.lower)} and {percent(rate.upper)} and it needs {needs}"
        )
        if allowed_misses <= 0:
            return f"{finding}, which no count of episodes can show"
        bound = betting.rate_bound if may_stop(self._suite, entry) else binomial.lower_bound
        least = bisect.bisect_left(
            range(100 * MAX_EPISODES), 1 - allowed_misses, key=lambda n: bound(n, n, self._settings.confidence)
        )
        return f"{finding}, which takes {least:,} episodes or more" if least > rate.finished + rate.errors else finding

    def _overall_regression(self, judged: list[Entry]) -> Iterator[Check]:
        if lost := self._lineup.lost_baseline:
            reason = (
                f"An earlier decision had {lost} as its baseline, by MLflow's alias `production`, and this MLflow has "
                "no such alias. Name the baseline in params.yaml, or set `baseline: none`."
            )
            yield Check(name="regression", status="insufficient", reason=reason)
        elif not self._lineup.rival:
            why = "The candidate is the baseline" if self._lineup.baseline else "There is no baseline"
            yield Check(name="regression", status="not_applicable", reason=f"{why}, so regression does not apply.")
        elif judged:
            # Each scenario weighs the same, however far it ran. Two with the same conditions count once.
            each, anytime = (
                min(self._looks.ordered(one, *self._both) for one in judged),
                any(may_stop(self._suite, one) for one in judged),
            )
            distinct = {(entry.scenario.purpose, entry.scenario.conditions): entry.scenario.id for entry in judged}
            rows = self._paired.filter(pl.col("scenario").is_in(list(distinct.values())), pl.col("index") < each)
            pairs, where = count_pairs(rows, "success", each * len(distinct)), f"Over {count(len(judged), 'scenario')}"
            margin = self._settings.overall_regression_margin
            yield self._regression("regression", f"{where} with thresholds", pairs, margin, anytime)

    def _regression(self, name: str, where: str, pairs: Pairs, margin: float, anytime: bool) -> Check:
        bounds, confidence = (betting if anytime else binomial).paired_loss_bounds, self._settings.confidence
        lower = bounds(pairs.losses, pairs.best_gains, pairs.count, confidence)[0]
        upper = bounds(pairs.worst_losses, pairs.gains, pairs.count, confidence)[1]
        status: Status = "pass" if upper <= margin else "hold" if lower > margin else "insufficient"
        finding = {
            "pass": f"it is at most {points(upper)} worse" if upper > 0 else "it is no worse",
            "hold": f"it is at least {points(lower)} worse",
            "insufficient": f"it may be as much as {points(upper)} worse",
        }[status]
        errors = ", errors counted against it" if pairs.errors and status != "hold" else ""
        reason = f"{where} {self._score(pairs)}{errors}, so {finding}, and the margin is {points(margin)}."
        numbers = {**vars(pairs), "loss_lower": lower, "loss_upper": upper}
        return Check(name=name, status=status, reason=reason, threshold=margin, numbers=numbers)

    def _score(self, pairs: Pairs, on: str = "") -> str:
        assert self._lineup.rival
        return (
            f"it lost {pairs.losses:,} and won {pairs.gains:,} of {pairs.count:,} "
            f"episodes{on} against {self._lineup.rival.name}"
        )

    def _watch(self, entry: Entry, watched: int) -> Check:
        name = f"incident/{entry.scenario.id}"
        if not self._lineup.rival:
            check = self._inform(name, entry, "It has no thresholds yet, and no other baseline to be compared with.")
            success, violations = self._rates(entry)
            missed = "hold" in (
                at_least(success, entry.success_at_least),
                at_most(violations, entry.violations_at_most),
            )
            return check.model_copy(update={"status": "warn"}) if missed else check
        # Each scenario takes two tests. Sharing the risk among them keeps chance from holding an equal checkpoint.
        alpha = (1 - self._settings.confidence) / (2 * watched)
        tests = {" on success": self._pairs(entry, "success"), " on violations": self._pairs(entry, "clean")}
        tests = tests if entry.has_violations else {" on success": tests[" on success"]}
        best = {on: sign_test(pairs.losses, pairs.best_gains) for on, pairs in tests.items()}
        worst = {on: sign_test(pairs.worst_losses, pairs.gains) for on, pairs in tests.items()}
        status: Status = (
            "hold" if min(best.values()) < alpha else "insufficient" if min(worst.values()) < alpha else "pass"
        )
        chances = best if status == "hold" else worst
        on = min(chances, key=chances.__getitem__)
        finding = {
            "pass": "which does not show it to be worse",
            "hold": "which shows it to be worse",
            "insufficient": "and the episodes in error could hide that it is worse",
        }[status]
        if status == "pass" and not self._meets_thresholds(entry):
            finding += ", though it does not yet meet the thresholds there"
        reason = f"In {entry.scenario.id} {self._score(tests[on], on)}, {finding}."
        numbers = {**vars(tests[on]), "p_value": chances[on], "alpha": alpha}
        return Check(name=name, status=status, reason=reason, rate=self._rates(entry)[0], numbers=numbers)

    def _inform(self, name: str, entry: Entry, why: str) -> Check:
        success, violations = self._rates(entry)
        reason = (
            f"In {entry.scenario.id} it succeeded in {success} and had {count(violations.events, 'violation')}. {why}"
        )
        return Check(name=name, status="info", reason=reason, rate=success)
