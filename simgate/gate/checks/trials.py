"""The checks on trials of the candidate on hardware."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import polars as pl

from simgate.gate.checks.check import Check, Status, TrialDesign, TrialQuestion
from simgate.gate.rates import Mean, Rate
from simgate.gate.trial_series import SESSION, Tried
from simgate.gate.trial_tests import TrialSample, TrialTest, judge_trials
from simgate.system.text import count, percent
from simgate.workspace.settings import SUCCESS, Bounds, GateSettings, TrialSettings

_STATUSES: dict[str, Status] = {"pass": "pass", "miss": "hold"}


@dataclass(frozen=True)
class TrialGoal:
    """What one check asks of the trials."""

    name: str
    question: TrialQuestion
    where: str
    design: TrialDesign
    threshold: float

    @property
    def measure(self) -> str:
        return self.question.measure


@dataclass(frozen=True)
class TrialChecks:
    settings: GateSettings
    trusted: bool
    """Whether the simulator's level is `gate`."""
    earlier: Mapping[TrialQuestion, TrialDesign] = field(default_factory=dict)
    """The design under which each question was first judged, where it did not pass then."""
    tasks: int = 1
    synthetic: bool = False
    committed: TrialSettings | None = None
    """The settings under which its trials were begun."""

    def goals(self, tried: Tried) -> Iterator[TrialGoal]:
        for measure, (overall, each) in self.settings.trials.thresholds.items():
            name, strata = "trials" if measure == SUCCESS else f"score/{measure}", tuple(tried[measure])
            design = self._design(self.settings.trials, measure, strata)
            where = f"Over {count(len(strata), 'stratum', 'strata')},"
            yield TrialGoal(name, TrialQuestion(measure=measure), where, design, overall)
            for stratum in strata:
                alone = design.model_copy(update={"strata": (stratum,)})
                question = TrialQuestion(measure=measure, stratum=stratum)
                yield TrialGoal(f"{name}/{stratum}", question, f"In the stratum {stratum},", alone, each)

    def test(self, tried: Tried, goal: TrialGoal) -> TrialTest:
        confidences, exact = (self.settings.confidence, self._strict(tried)), goal.measure == SUCCESS
        begun = self._design(self.committed or self.settings.trials, goal.measure, goal.design.strata)
        earlier = self.earlier.get(goal.question) or (begun if begun != goal.design else None)
        return judge_trials(tried[goal.measure], goal.design, goal.threshold, confidences, exact, earlier)

    def _design(self, rules: TrialSettings, measure: str, strata: tuple[str, ...]) -> TrialDesign:
        bounds: Bounds = "fixed" if rules.bounds == "sim-assisted" and measure != SUCCESS else rules.bounds
        pool = rules.assist_episodes * (bounds == "sim-assisted")
        return TrialDesign(
            bounds=bounds,
            needed=rules.needed(self.trusted),
            strata=strata,
            pool=pool,
            synthetic=self.synthetic,
            second_needed=rules.second_needed(self.trusted),
            session_correlation=rules.session_correlation or 0.0,
        )

    def checks(self, tried: Tried) -> list[Check]:
        return [self._check(tried, goal, self.test(tried, goal)) for goal in self.goals(tried)]

    def _strict(self, tried: Tried) -> float:
        """Each check can hold on the judged trials, and on all of them."""
        return self.settings.hold_confidence(2 * self.tasks * sum(1 + len(strata) for strata in tried.values()))

    def _check(self, tried: Tried, goal: TrialGoal, test: TrialTest) -> Check:
        parts, confidence = [tried[goal.measure][name] for name in goal.design.strata], self.settings.confidence
        shown, fresh = test.shown, sum(int(part.fresh.sum()) for part in parts)
        size, total = len(shown.values), float(shown.values.sum())
        bounds = {"lower": shown.lower(confidence), "upper": shown.upper(confidence)}
        numbers: dict[str, float] = {"needed": goal.design.needed * len(parts), "all_trials": fresh}
        if goal.design.session_correlation:
            numbers["sessions"] = len(test.judged.session_sizes)
        if shown.worth:
            numbers |= {"estimate": shown.worth[0] / shown.worth[1], "worth_trials": shown.worth[1]}
        finding = self._finding(goal, test, self._strict(tried), fresh, sum(len(part.values) for part in parts) - fresh)
        is_rate = goal.measure == SUCCESS
        return Check(
            name=goal.name,
            status=_STATUSES.get(test.finding, "insufficient"),
            reason=f"{goal.where} {finding}.",
            rate=Rate(events=int(total), finished=size, errors=0, **bounds) if is_rate else None,
            score=None if is_rate else Mean(count=size, value=total / size if size else None, **bounds),
            threshold=goal.threshold,
            design=goal.design if test.complete and test.finding != "errors" else None,
            question=goal.question,
            numbers=numbers,
        )

    def _finding(self, goal: TrialGoal, test: TrialTest, strict: float, fresh: int, stale: int) -> str:
        noun, is_rate = "synthetic trial" if self.synthetic else "real trial", goal.measure == SUCCESS
        figure = percent if is_rate else "{:.3g}".format

        def did(sample: TrialSample) -> str:
            size, total = len(sample.values), float(sample.values.sum())
            if not size:
                return "are not all there"
            sessions = f" in {count(len(sample.session_sizes), 'session')}" if sample.design_effect > 1 else ""
            if not is_rate:
                return f"had a mean {goal.measure} of {total / size:.3g} in {size:,}{sessions}"
            worth = f", and with their simulated pairs are worth {sample.worth[1]:,.0f}" if sample.worth else ""
            return f"succeeded in {total:,.0f} of {size:,} ({percent(total / size)}){sessions}{worth}"

        true, needs = f"the true {'rate' if is_rate else 'mean'}", f"and it needs at least {figure(goal.threshold)}"
        judged, lower = f"{noun}s {did(test.judged)}", figure(test.judged.lower(self.settings.confidence))
        if test.finding == "too few":
            return self._too_few(goal, len(test.judged.values), noun, fresh, stale)
        once = (
            "more trials may show it"
            if goal.design.bounds == "anytime"
            else "later trials cannot mend that, since the count was fixed beforehand"
        )
        return {
            "pass": f"{judged}, so {true} is at least {lower}, {needs}",
            "miss": f"{noun}s {did(test.shown)}, so {true} is at most {figure(test.shown.upper(strict))}, {needs}",
            "not shown": f"{judged}, which shows only {lower}, {needs}; {once}",
            "second stage": (
                f"{judged}, which shows only {lower}, {needs}; a second stage judges it once more, when it has "
                f"{goal.design.second_needed:,} in each stratum"
            ),
            "errors": "some of the episodes that assist the trials ended in errors",
            "contradicted": f"the judged {judged}, but its other ones {did(test.shown)}, {needs}",
            "judged before": (
                f"{judged}, but under the count and the bounds that came first they {did(test.shown)}, which does not "
                "pass; another count, other bounds or newer trials give no second look"
            ),
        }[test.finding]

    def _too_few(self, goal: TrialGoal, have: int, noun: str, fresh: int, stale: int) -> str:
        needed, days = goal.design.needed * len(goal.design.strata), self.settings.trials.max_age_days
        what = count(needed, noun) + ("" if goal.measure == SUCCESS else f" with a score of {goal.measure}")
        why = "" if self.trusted else " while the simulator's level is below `gate`"
        aged = f", leaving out {stale:,} older than {count(days, 'day')}" if stale else ""
        unpaired = goal.design.bounds == "sim-assisted" and fresh > have
        return f"it has {have:,} of the {what} that it needs{why}{aged}" + (
            "; only those from the first starts of `simgate plan` count" * unpaired
        )


def check_sessions(trials: pl.DataFrame, rules: TrialSettings) -> Iterator[Check]:
    """Warn where the candidate's trials share sessions, and the bounds take no account of that."""
    sessions = trials.select(SESSION).n_unique()
    if rules.session_correlation is None and sessions < len(trials):
        reason = (
            f"Its {count(len(trials), 'trial')} come from {count(sessions, 'session')} and are judged as if they were "
            "independent, which passes a poor checkpoint too often. Set gate.trials.session_correlation to 0.05."
        )
        yield Check(name="sessions", status="warn", reason=reason)
