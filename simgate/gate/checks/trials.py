"""Checks on the candidate's trials on hardware.

`trial_tests` does the statistics. This module decides what to ask of the trials, and turns the results into checks.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from simgate.gate.checks.check import Check, Status, TrialDesign, TrialQuestion
from simgate.gate.rates import Mean, Rate
from simgate.gate.trial_series import SESSION, SeriesByMeasure
from simgate.gate.trial_tests import TrialSample, TrialTest, judge_trials
from simgate.system.text import count, percent
from simgate.workspace.settings import SUCCESS, Bounds, GateSettings, TrialSettings

_STATUS_BY_FINDING: dict[str, Status] = {"pass": "pass", "miss": "hold"}
"""Every other finding is `insufficient`."""


@dataclass(frozen=True)
class TrialGoal:
    """What one check asks of the trials: a threshold on one measure, in one stratum or over all of them."""

    name: str
    """The check's name."""
    question: TrialQuestion
    where: str
    """How the check's reason begins, such as "In the stratum oily,"."""
    design: TrialDesign
    threshold: float

    @property
    def measure(self) -> str:
        """`success`, or the name of a score."""
        return self.question.measure


@dataclass(frozen=True)
class TrialChecks:
    """The checks on a candidate's trials of one task. Its methods take the trials by measure and stratum."""

    settings: GateSettings
    trusted: bool
    """Whether the simulator's level is `gate`."""
    earlier_designs: Mapping[TrialQuestion, TrialDesign] = field(default_factory=dict)
    """The design under which each question was first judged, if it did not pass then."""
    task_count: int = 1
    """The number of the candidate's tasks. They share the risk of a false hold."""
    synthetic: bool = False
    committed_settings: TrialSettings | None = None
    """The settings under which the candidate's trials were begun."""
    sheet_always_binds: bool = True
    """Before version 4 of the gate, those settings were forgotten once the trials had been judged under others."""

    def checks(self, series: SeriesByMeasure) -> list[Check]:
        """Return a check for each goal."""
        return [self._check(series, goal, self.test(series, goal)) for goal in self.goals(series)]

    def goals(self, series: SeriesByMeasure) -> Iterator[TrialGoal]:
        """Yield the goals for each measure: one over all strata, and then one for each stratum."""
        for measure, (overall_threshold, stratum_threshold) in self.settings.trials.thresholds.items():
            name = "trials" if measure == SUCCESS else f"score/{measure}"
            strata = tuple(series[measure])
            design = self._design(self.settings.trials, measure, strata)
            yield TrialGoal(
                name=name,
                question=TrialQuestion(measure=measure),
                where=f"Over {count(len(strata), 'stratum', 'strata')},",
                design=design,
                threshold=overall_threshold,
            )
            for stratum in strata:
                yield TrialGoal(
                    name=f"{name}/{stratum}",
                    question=TrialQuestion(measure=measure, stratum=stratum),
                    where=f"In the stratum {stratum},",
                    design=design.model_copy(update={"strata": (stratum,)}),
                    threshold=stratum_threshold,
                )

    def test(self, series: SeriesByMeasure, goal: TrialGoal) -> TrialTest:
        """Judge the trials on one goal. They must also pass any design under which they were begun or first judged."""
        confidences = (self.settings.confidence, self._hold_confidence(series))
        is_rate = goal.measure == SUCCESS
        begun_design = self._design(self.committed_settings or self.settings.trials, goal.measure, goal.design.strata)
        judge = partial(judge_trials, series[goal.measure], goal.design, goal.threshold, confidences, is_rate)
        return self._test_under_earlier_designs(judge, goal, begun_design)

    def _test_under_earlier_designs(
        self, judge: Callable[..., TrialTest], goal: TrialGoal, begun_design: TrialDesign
    ) -> TrialTest:
        """Judge under the design of the first analysis that did not pass, and under that of the first sheet."""
        first_judged = self.earlier_designs.get(goal.question)
        if begun_design == goal.design:
            return judge(earlier=first_judged)
        if first_judged:
            test = judge(earlier=first_judged)
            if test.finding != "pass" or not self.sheet_always_binds:
                return test
        return judge(earlier=begun_design)

    def _design(self, rules: TrialSettings, measure: str, strata: tuple[str, ...]) -> TrialDesign:
        bounds: Bounds = rules.bounds
        if bounds == "sim-assisted" and measure != SUCCESS:  # The simulator assists only the bounds on success.
            bounds = "fixed"
        return TrialDesign(
            bounds=bounds,
            needed=rules.trials_needed(self.trusted),
            strata=strata,
            pool=rules.assist_episodes if bounds == "sim-assisted" else 0,
            synthetic=self.synthetic,
            second_needed=rules.second_stage_trials(self.trusted),
            session_correlation=rules.session_correlation or 0.0,
        )

    def _hold_confidence(self, series: SeriesByMeasure) -> float:
        """Return the confidence that a hold needs. Each check can hold twice: on its judged trials, and on them all."""
        checks_per_task = sum(1 + len(strata) for strata in series.values())
        return self.settings.hold_confidence(2 * self.task_count * checks_per_task)

    def _check(self, series: SeriesByMeasure, goal: TrialGoal, test: TrialTest) -> Check:
        strata = [series[goal.measure][stratum] for stratum in goal.design.strata]
        fresh_trials = sum(int(stratum.fresh.sum()) for stratum in strata)
        stale_trials = sum(len(stratum.values) for stratum in strata) - fresh_trials

        sample = test.decisive
        rate, score = measured(sample, goal.measure, self.settings.confidence)

        numbers: dict[str, float] = {"needed": goal.design.needed * len(strata), "all_trials": fresh_trials}
        if goal.design.session_correlation:
            numbers["sessions"] = len(test.judged.session_sizes)
        if sample.assisted_counts:
            effective_successes, effective_trials = sample.assisted_counts
            numbers["estimate"] = effective_successes / effective_trials
            numbers["worth_trials"] = effective_trials

        if test.finding == "too few":
            finding = self._describe_shortfall(goal, len(test.judged.values), fresh_trials, stale_trials)
        else:
            finding = self._describe_result(goal, test, self._hold_confidence(series))
        was_judged = test.complete and test.finding != "errors"
        return Check(
            name=goal.name,
            status=_STATUS_BY_FINDING.get(test.finding, "insufficient"),
            reason=f"{goal.where} {finding}.",
            rate=rate,
            score=score,
            threshold=goal.threshold,
            design=goal.design if was_judged else None,
            question=goal.question,
            numbers=numbers,
        )

    @property
    def _trial_noun(self) -> str:
        return "synthetic trial" if self.synthetic else "real trial"

    def _describe_result(self, goal: TrialGoal, test: TrialTest, hold_confidence: float) -> str:
        """Put any finding other than "too few" into words."""
        is_rate = goal.measure == SUCCESS
        format_value = percent if is_rate else "{:.3g}".format
        true_value = "the true rate" if is_rate else "the true mean"
        needs = f"and it needs at least {format_value(goal.threshold)}"
        judged = f"{self._trial_noun}s {describe_sample(test.judged, goal.measure)}"
        shown = describe_sample(test.decisive, goal.measure)
        lower = format_value(test.judged.lower_bound(self.settings.confidence))

        if test.finding == "pass":
            return f"{judged}, so {true_value} is at least {lower}, {needs}"
        if test.finding == "miss":
            upper = format_value(test.decisive.upper_bound(hold_confidence))
            return f"{self._trial_noun}s {shown}, so {true_value} is at most {upper}, {needs}"
        if test.finding == "errors":
            return "some of the simulated episodes that assist the trials ended in errors"
        if test.finding == "contradicted":
            return f"the judged {judged}, but its other trials {shown}, {needs}"
        if test.finding == "judged before":
            return (
                f"{judged}, but under the count and the bounds that were set first they {shown}, which does not "
                "pass; another count, other bounds or newer trials give no second look"
            )

        if test.finding == "second stage":
            outlook = f"a second stage judges it once more, when it has {goal.design.second_needed:,} in each stratum"
        elif goal.design.bounds == "anytime":
            outlook = "more trials may show it"
        else:
            outlook = "later trials cannot change that, since the count was fixed beforehand"
        return f"{judged}, so {true_value} may be as low as {lower}, {needs}; {outlook}"

    def _describe_shortfall(self, goal: TrialGoal, judged_trials: int, fresh_trials: int, stale_trials: int) -> str:
        needed = count(goal.design.needed * len(goal.design.strata), self._trial_noun)
        if goal.measure != SUCCESS:
            needed += f" with a score of {goal.measure}"
        text = f"it has {judged_trials:,} of the {needed} that it needs"
        if not self.trusted:
            text += " while the simulator's level is below `gate`"
        if stale_trials:
            text += f", leaving out {stale_trials:,} older than {count(self.settings.trials.max_age_days, 'day')}"
        if goal.design.bounds == "sim-assisted" and fresh_trials > judged_trials:
            text += "; only trials from the first starts that `simgate plan` gives count"
        return text


def measured(sample: TrialSample, measure: str, confidence: float) -> tuple[Rate | None, Mean | None]:
    """Return a check's `rate` and its `score`, of which the one that does not fit the measure is None."""
    size = len(sample.values)
    total = float(sample.values.sum())
    lower = sample.lower_bound(confidence)
    upper = sample.upper_bound(confidence)
    if measure == SUCCESS:
        return Rate(events=int(total), finished=size, errors=0, lower=lower, upper=upper), None
    return None, Mean(count=size, value=total / size if size else None, lower=lower, upper=upper)


def describe_sample(sample: TrialSample, measure: str) -> str:
    """Return a clause that completes "The trials ...", such as "succeeded in 18 of 20 (90%)"."""
    size = len(sample.values)
    if not size:
        return "are not all there"
    total = float(sample.values.sum())
    sessions = f" in {count(len(sample.session_sizes), 'session')}" if sample.design_effect > 1 else ""
    if measure != SUCCESS:
        return f"had a mean {measure} of {total / size:.3g} in {size:,}{sessions}"
    text = f"succeeded in {total:,.0f} of {size:,} ({percent(total / size)}){sessions}"
    if sample.assisted_counts:
        _, effective_trials = sample.assisted_counts
        text += f", and with their paired episodes are worth {effective_trials:,.0f} trials"
    return text


def check_sessions(trials: pl.DataFrame, rules: TrialSettings) -> Iterator[Check]:
    """Warn if the candidate's trials share sessions, and the bounds take no account of that."""
    sessions = trials.select(SESSION).n_unique()
    if rules.session_correlation is None and sessions < len(trials):
        reason = (
            f"The candidate's {count(len(trials), 'trial')} come from {count(sessions, 'session')} and are judged as "
            "if they were independent, which passes a poor checkpoint too often. "
            "Set gate.trials.session_correlation to 0.05."
        )
        yield Check(name="sessions", status="warn", reason=reason)
