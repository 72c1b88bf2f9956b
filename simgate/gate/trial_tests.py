"""Test a candidate's trials against a threshold, under a design. `checks.trials` puts the results into words.

The design says which trials are judged and by which bounds: the first so many in each stratum, with a second stage of
more if it has one. Trials beyond those cannot pass the candidate, but they can count against it.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.gate.checks.check import TrialDesign
from simgate.gate.trial_series import TrialSeries
from simgate.stats import betting, binomial, sessions
from simgate.stats.assisted import effective_sample

TrialFinding = Literal[
    "pass",
    "miss",  # The upper bound is below the threshold, which holds the candidate.
    "too few",  # Some stratum lacks trials.
    "second stage",  # The first stage did not pass, and the second lacks trials.
    "errors",  # Some of the simulated episodes that assist the trials ended in errors.
    "judged before",  # They pass, but not under the design that came first.
    "contradicted",  # The judged trials pass, but the others speak against that.
    "not shown",  # The lower bound is below the threshold.
]

FIRST_STAGE_SHARE = 0.5
"""The largest share of the risk of a wrong pass that the first of two stages may take."""
_ROUNDING_TOLERANCE = 1e-12


@dataclass(frozen=True)
class TrialSample:
    """The values of some trials, each from 0 to 1, with one-sided bounds on their true mean."""

    values: Floats
    anytime: bool
    """Whether it takes betting bounds, which are valid at any count, in place of exact ones."""
    assisted_counts: tuple[float, float] | None = None
    """With the simulator's help: the successes and the count of as many plain trials as the sample is worth."""
    session_sizes: tuple[int, ...] = ()
    correlation: float = 0.0
    """The correlation of two trials in one session. It widens only the lower bound, which is the one toward `ship`."""
    risk_share: float = 1.0
    """The share of the risk of a wrong pass that the sample's stage may take."""

    @cached_property
    def design_effect(self) -> float:
        """Kish's design effect: the factor by which the sessions raise the variance of the mean."""
        return sessions.design_effect(self.session_sizes, self.correlation)

    def lower_bound(self, confidence: float) -> float:
        """Return the lower bound, which allows for the sessions and for the stage's share of the risk."""
        if self.risk_share != 1:
            confidence = 1 - (1 - confidence) * self.risk_share
        if self.design_effect == 1:
            return self._independent_lower_bound(self.values, self.assisted_counts, confidence)
        if self.assisted_counts:
            # The simulator explains some of what differs between starts, and nothing of a session.
            successes, assisted_count = self.assisted_counts
            effective_count = 1 / (1 / assisted_count + (self.design_effect - 1) / len(self.values))
            return binomial.lower_bound(successes / assisted_count * effective_count, effective_count, confidence)
        if self.anytime:
            counts = betting.score_counts(self.values)
            effective_counts = {value: count / self.design_effect for value, count in counts.items()}
            return betting.lower_bound(effective_counts, confidence)
        return sessions.lower_bound(int(self.values.sum()), self.session_sizes, self.correlation, confidence)

    def upper_bound(self, confidence: float) -> float:
        """Return the upper bound, from the lower bound on failure. It takes the trials as independent."""
        assisted_failures = None
        if self.assisted_counts:
            successes, assisted_count = self.assisted_counts
            assisted_failures = (assisted_count - successes, assisted_count)
        return 1 - self._independent_lower_bound(1 - self.values, assisted_failures, confidence)

    def _independent_lower_bound(
        self, values: Floats, assisted_counts: tuple[float, float] | None, confidence: float
    ) -> float:
        if assisted_counts:
            events, count = assisted_counts
            return binomial.lower_bound(events, count, confidence)
        has_fractions = (values % 1).any()
        if has_fractions:
            return betting.lower_bound(betting.score_counts(values), confidence)
        lower_bound = betting.rate_lower_bound if self.anytime else binomial.lower_bound
        return lower_bound(int(values.sum()), len(values), confidence)


@dataclass(frozen=True)
class TrialTest:
    """The result of testing trials against one threshold."""

    finding: TrialFinding
    judged: TrialSample
    """The trials that the design judges."""
    decisive: TrialSample
    """The trials that the finding rests on."""
    complete: bool
    """Whether the judged trials have reached their count."""


def judge_trials(
    series: Mapping[str, TrialSeries],
    design: TrialDesign,
    threshold: float,
    confidences: tuple[float, float],
    is_success_rate: bool,
    earlier: TrialDesign | None,
    followed_up: Collection[str] = (),
) -> TrialTest:
    """Test whether the true mean over the design's strata is at least `threshold`.

    `series` has one measure by stratum. `confidences` are those for a pass and for a hold. `is_success_rate` says that
    the values are successes, which can have exact bounds, and not a score. `earlier` is the design under which this
    check was begun or first judged, and the trials have to pass under that too. In the strata `followed_up`, further
    trials were run because the first were poor, so they do not speak for the whole.
    """
    confidence, hold_confidence = confidences
    claim = _Claim(threshold, confidence, is_success_rate)
    strata = [series[name] for name in design.strata]
    stage = _deciding_stage(strata, [stratum.fresh for stratum in strata], design, claim)
    judged = stage.sample

    def result(finding: TrialFinding, decisive: TrialSample = judged) -> TrialTest:
        return TrialTest(finding=finding, judged=judged, decisive=decisive, complete=stage.complete)

    # The judged trials can hold only in their first analysis. Another design, or newer trials in place of stale ones,
    # would be another chance of a false hold.
    fresh_values = [stratum.values[stratum.fresh] for stratum in strata]
    all_fresh = all(stratum.fresh.all() for stratum in strata)
    is_first_analysis = stage.complete and earlier in (None, design) and all_fresh
    if is_first_analysis and _shows_miss(judged, threshold, hold_confidence):
        return result("miss")
    so_far = _balanced_sample(fresh_values)
    if _shows_miss(so_far, threshold, hold_confidence):
        return result("miss", so_far)

    if not stage.complete:
        return result("too few")
    if design.bounds == "sim-assisted" and any(np.isnan(stratum.simulated_success).any() for stratum in strata):
        return result("errors")
    if judged.lower_bound(confidence) < threshold:
        return result("second stage" if stage.awaits_second else "not shown")

    # The judged trials pass. Neither an earlier design nor the other trials may say otherwise.
    if earlier:
        earlier_sample = _sample_under_earlier_design(series, earlier, claim)
        if earlier_sample.lower_bound(confidence) < threshold:
            return result("judged before", earlier_sample)
    unjudged_values = [np.zeros(0)]
    representative_values = []
    for name, stratum, rows in zip(design.strata, strata, stage.rows, strict=True):
        if name in followed_up:
            # All its trials give its rate, with the weight of the judged ones alone.
            representative_values.append(np.full(len(rows), stratum.values[stratum.fresh].mean()))
        else:
            representative_values.append(stratum.values[stratum.fresh])
            unjudged_values.append(np.delete(stratum.values, rows))
    unjudged = TrialSample(np.concatenate(unjudged_values), anytime=not is_success_rate)
    if len(unjudged.values) and unjudged.upper_bound(confidence) < threshold:
        return result("contradicted", unjudged)
    has_other_trials = len(unjudged.values) > 0 or len(followed_up) > 0
    if has_other_trials and np.concatenate(representative_values).mean() < threshold - _ROUNDING_TOLERANCE:
        return result("contradicted", unjudged if len(unjudged.values) else so_far)
    return result("pass")


@dataclass(frozen=True)
class _Claim:
    """What the trials have to show: that their true mean is at least `threshold`, at `confidence`."""

    threshold: float
    confidence: float
    is_success_rate: bool
    """Whether the values are successes, and not a score."""


@dataclass(frozen=True)
class _Stage:
    """The trials that one stage of a design judges."""

    sample: TrialSample
    rows: list[Ints]
    """Their indices in each stratum's series."""
    complete: bool
    awaits_second: bool = False
    """Whether it did not pass, and the second stage lacks some of its trials."""


def _balanced_sample(values_by_stratum: Sequence[Floats]) -> TrialSample:
    """Take as many trials from each stratum as all have, with bounds that are valid however often trials are added."""
    common_count = min(len(values) for values in values_by_stratum)
    return TrialSample(np.concatenate([values[:common_count] for values in values_by_stratum]), anytime=True)


def _shows_miss(sample: TrialSample, threshold: float, hold_confidence: float) -> bool:
    if not len(sample.values):
        return False
    return bool(sample.values.mean() < threshold and sample.upper_bound(hold_confidence) < threshold)


def _sample_under_earlier_design(series: Mapping[str, TrialSeries], design: TrialDesign, claim: _Claim) -> TrialSample:
    """Return the trials that an earlier design judges, or an empty sample if they are no longer all there.

    The trials are taken as they now stand, stale ones too, so that a corrected outcome counts.
    """
    empty = TrialSample(np.zeros(0), anytime=True)
    if any(name not in series for name in design.strata):
        return empty
    strata = [series[name] for name in design.strata]
    most_episodes = max(len(stratum.simulated_success) for stratum in strata)
    if design.bounds == "sim-assisted" and most_episodes < design.needed + design.pool:
        return empty
    every_trial = [np.ones(len(stratum.values), dtype=bool) for stratum in strata]
    stage = _deciding_stage(strata, every_trial, design, claim)
    return stage.sample if stage.complete else empty


def _deciding_stage(
    strata: Sequence[TrialSeries], usable: Sequence[Bools], design: TrialDesign, claim: _Claim
) -> _Stage:
    """Return the first stage, or the second where the first did not pass and the second has its trials.

    `usable` says which trials of each stratum may be judged. The two stages share the risk of a wrong pass. A score's
    bound is valid at any count, so its stages need not.
    """
    first = _build_stage(strata, usable, design, claim)
    if not design.second_needed or not first.complete:
        return first
    if claim.is_success_rate:
        first = _with_risk_share(first, FIRST_STAGE_SHARE)
    if first.sample.lower_bound(claim.confidence) >= claim.threshold:
        return first

    second_design = design.model_copy(update={"needed": design.second_needed})
    second = _build_stage(strata, usable, second_design, claim)
    if not second.complete:
        return replace(first, awaits_second=True)
    if not claim.is_success_rate:
        return second

    # The second stage has all of the risk that the first did not use.
    risk = 1 - claim.confidence
    first_stage_risk = sessions.risk_taken(
        sizes=first.sample.session_sizes,
        threshold=claim.threshold,
        correlation=design.session_correlation,
        allowed_risk=FIRST_STAGE_SHARE * risk,
    )
    return _with_risk_share(second, 1 - first_stage_risk / risk)


def _with_risk_share(stage: _Stage, risk_share: float) -> _Stage:
    return replace(stage, sample=replace(stage.sample, risk_share=risk_share))


def _build_stage(strata: Sequence[TrialSeries], usable: Sequence[Bools], design: TrialDesign, claim: _Claim) -> _Stage:
    rows = _judged_rows(strata, usable, design)
    complete = min(len(stratum_rows) for stratum_rows in rows) >= design.needed

    values = np.concatenate([stratum.values[chosen] for stratum, chosen in zip(strata, rows, strict=True)])
    session_numbers = np.concatenate([stratum.sessions[chosen] for stratum, chosen in zip(strata, rows, strict=True)])
    _, session_sizes = np.unique(session_numbers, return_counts=True)
    is_assisted = design.bounds == "sim-assisted" and any(len(stratum.simulated_success) for stratum in strata)
    sample = TrialSample(
        values,
        anytime=design.bounds == "anytime" or not claim.is_success_rate,
        assisted_counts=_assisted_counts(values, strata, rows, design) if is_assisted and complete else None,
        session_sizes=tuple(sorted(session_sizes.tolist())),
        correlation=design.session_correlation,
    )
    return _Stage(sample, rows, complete)


def _judged_rows(strata: Sequence[TrialSeries], usable: Sequence[Bools], design: TrialDesign) -> list[Ints]:
    """Return the indices of the trials that are judged, for each stratum."""
    usable_rows = [np.flatnonzero(mask) for mask in usable]
    if design.bounds == "anytime":
        # These bounds may go beyond the needed count, as far as every stratum has trials.
        common_count = min(len(rows) for rows in usable_rows)
        count = max(common_count, design.needed)
        return [rows[:count] for rows in usable_rows]

    judged_rows = []
    for stratum, rows in zip(strata, usable_rows, strict=True):
        if design.bounds == "sim-assisted" and len(stratum.simulated_success):
            # Take the first trial from each of the first starts, so that nobody picks which starts are run.
            starts, first_trials = np.unique(stratum.starts[rows], return_index=True)
            is_needed_start = (starts >= 0) & (starts < design.needed)
            rows = rows[first_trials[is_needed_start]]
        judged_rows.append(rows[: design.needed])
    return judged_rows


def _assisted_counts(
    values: Floats, strata: Sequence[TrialSeries], rows: Sequence[Ints], design: TrialDesign
) -> tuple[float, float]:
    """Return the successes and the count of as many plain trials as `values` are worth with the simulator's help."""
    pool_end = design.needed + design.pool
    paired = []
    pool = []
    for stratum, judged_rows in zip(strata, rows, strict=True):
        # A stratum that no scenario mirrors is given a simulator that always succeeds.
        simulated = np.nan_to_num(stratum.simulated_success) if len(stratum.simulated_success) else np.ones(pool_end)
        paired.append(simulated[stratum.starts[judged_rows]])
        pool.append(simulated[design.needed : pool_end])
    return effective_sample(values, np.concatenate(paired), np.concatenate(pool))
