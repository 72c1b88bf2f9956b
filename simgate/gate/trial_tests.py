"""What trials show under a design. `trial_checks` puts it into words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.gate.checks.check import TrialDesign
from simgate.gate.trial_series import TrialSeries
from simgate.stats import betting, binomial, sessions
from simgate.stats.assisted import effective_sample

Finding = Literal["pass", "miss", "too few", "second stage", "errors", "judged before", "contradicted", "not shown"]
FIRST_STAGE_SHARE = 0.5
"""The most of the risk of a wrong pass that the first of two stages may take."""


@dataclass(frozen=True)
class TrialSample:
    values: Floats
    anytime: bool
    worth: tuple[float, float] | None = None
    """With the simulator's help: the successes and the count of as many plain trials as it is worth."""
    session_sizes: tuple[int, ...] = ()
    correlation: float = 0.0
    """Between two trials of one session. It widens only the lower bound, which is the one toward `ship`."""
    risk_share: float = 1.0
    """The share of the risk of a wrong pass that its stage may take."""

    @cached_property
    def design_effect(self) -> float:
        return sessions.design_effect(self.session_sizes, self.correlation)

    def lower(self, confidence: float) -> float:
        if self.risk_share != 1:
            confidence = 1 - (1 - confidence) * self.risk_share
        if self.design_effect == 1:
            return self._independent_bound(self.values, self.worth, confidence)
        if self.worth:  # The simulator explains some of what differs between starts, and nothing of a session.
            successes, trials = self.worth
            effective = 1 / (1 / trials + (self.design_effect - 1) / len(self.values))
            return binomial.lower_bound(successes / trials * effective, effective, confidence)
        if self.anytime:
            counts = {value: times / self.design_effect for value, times in _counts(self.values).items()}
            return betting.lower_bound(counts, confidence)
        return sessions.lower_bound(int(self.values.sum()), self.session_sizes, self.correlation, confidence)

    def upper(self, confidence: float) -> float:
        failures = self.worth and (self.worth[1] - self.worth[0], self.worth[1])
        return 1 - self._independent_bound(1 - self.values, failures, confidence)

    def _independent_bound(self, values: Floats, worth: tuple[float, float] | None, confidence: float) -> float:
        if worth:
            return binomial.lower_bound(*worth, confidence)
        if (values % 1).any():
            return betting.lower_bound(_counts(values), confidence)
        bound = betting.rate_bound if self.anytime else binomial.lower_bound
        return bound(int(values.sum()), len(values), confidence)


def _counts(values: Floats) -> dict[float, float]:
    distinct, times = np.unique(values, return_counts=True)
    return dict(zip(distinct.tolist(), times.tolist(), strict=True))


@dataclass(frozen=True)
class TrialTest:
    finding: Finding
    judged: TrialSample
    shown: TrialSample
    """The trials that the finding rests on."""
    complete: bool
    """Whether the judged ones have reached their count."""


@dataclass(frozen=True)
class _Stage:
    """The trials that a design judges."""

    sample: TrialSample
    rows: list[Ints]
    """For each stratum."""
    complete: bool
    awaits_second: bool = False
    """Whether it did not pass, and the second stage lacks some of its trials."""


def judge_trials(
    series: Mapping[str, TrialSeries],
    design: TrialDesign,
    threshold: float,
    confidences: tuple[float, float],
    exact: bool,
    earlier: TrialDesign | None,
) -> TrialTest:
    """`confidences` are for a pass and for a hold. `exact` says that the values are successes, and no score.

    `earlier` is the design under which this check was begun or first judged. It has to pass too.
    """
    confidence, strict = confidences
    parts = [series[stratum] for stratum in design.strata]
    stage = _last_stage(parts, [part.fresh for part in parts], design, exact, threshold, confidence)
    judged = stage.sample
    fresh = [part.values[part.fresh] for part in parts]
    # Every stratum weighs the same, and these bounds are valid however often trials are added.
    so_far = TrialSample(np.concatenate([values[: min(map(len, fresh))] for values in fresh]), anytime=True)

    def result(finding: Finding, shown: TrialSample = judged) -> TrialTest:
        return TrialTest(finding, judged, shown, stage.complete)

    first_look = stage.complete and earlier in (None, design) and all(part.fresh.all() for part in parts)
    for sample in (judged, so_far) if first_look else (so_far,):
        if len(sample.values) and sample.values.mean() < threshold and sample.upper(strict) < threshold:
            return result("miss", sample)
    if not stage.complete:
        return result("too few")
    if design.bounds == "sim-assisted" and any(np.isnan(part.episodes).any() for part in parts):
        return result("errors")
    if judged.lower(confidence) < threshold:
        return result("second stage" if stage.awaits_second else "not shown")
    if earlier:
        before = _as_before(series, earlier, exact, threshold, confidence)
        if before.lower(confidence) < threshold:
            return result("judged before", before)
    others = [np.delete(part.values, rows) for part, rows in zip(parts, stage.rows, strict=True)]
    rest = TrialSample(np.concatenate(others), not exact)
    if len(rest.values) and (rest.upper(confidence) < threshold or np.concatenate(fresh).mean() < threshold - 1e-12):
        return result("contradicted", rest)
    return result("pass")


def _last_stage(
    parts: Sequence[TrialSeries],
    usable: Sequence[Bools],
    design: TrialDesign,
    exact: bool,
    threshold: float,
    confidence: float,
) -> _Stage:
    """Return the first stage, or the second where the first did not pass and the second has its trials.

    The two share the risk of a wrong pass. A score's bound is valid at any count, so its stages need not.
    """
    first = _stage(parts, usable, design, exact)
    if not design.second_needed or not first.complete:
        return first
    if exact:
        first = replace(first, sample=replace(first.sample, risk_share=FIRST_STAGE_SHARE))
    if first.sample.lower(confidence) >= threshold:
        return first
    second = _stage(parts, usable, design.model_copy(update={"needed": design.second_needed}), exact)
    if not second.complete:
        return replace(first, awaits_second=True)
    if not exact:
        return second
    risk = 1 - confidence
    sizes = first.sample.session_sizes
    taken = sessions.risk_taken(sizes, threshold, design.session_correlation, FIRST_STAGE_SHARE * risk)
    return replace(second, sample=replace(second.sample, risk_share=1 - taken / risk))


def _stage(parts: Sequence[TrialSeries], usable: Sequence[Bools], design: TrialDesign, exact: bool) -> _Stage:
    rows = _choose(parts, usable, design)
    return _Stage(_sample(parts, rows, design, exact), rows, complete=min(map(len, rows)) >= design.needed)


def _as_before(
    series: Mapping[str, TrialSeries], design: TrialDesign, exact: bool, threshold: float, confidence: float
) -> TrialSample:
    """Judge the trials as they now stand, stale ones too, so that a corrected outcome counts."""
    nothing = TrialSample(np.zeros(0), anytime=True)
    if not series.keys() >= set(design.strata):
        return nothing
    parts = [series[stratum] for stratum in design.strata]
    longest_pool = max(len(part.episodes) for part in parts)
    if design.bounds == "sim-assisted" and longest_pool < design.needed + design.pool:
        return nothing
    everything = [np.ones(len(part.values), dtype=bool) for part in parts]
    stage = _last_stage(parts, everything, design, exact, threshold, confidence)
    return stage.sample if stage.complete else nothing


def _choose(parts: Sequence[TrialSeries], usable: Sequence[Bools], design: TrialDesign) -> list[Ints]:
    """Return the rows that are judged, for each stratum."""
    rows = [np.flatnonzero(mask) for mask in usable]
    if design.bounds == "anytime":
        return [of_stratum[: max(min(map(len, rows)), design.needed)] for of_stratum in rows]
    for place, part in enumerate(parts):
        if design.bounds == "sim-assisted" and len(part.episodes):
            # The first trial from each of the first starts, so that nobody picks which starts are run.
            starts, firsts = np.unique(part.starts[rows[place]], return_index=True)
            rows[place] = rows[place][firsts[(starts >= 0) & (starts < design.needed)]]
    return [of_stratum[: design.needed] for of_stratum in rows]


def _sample(parts: Sequence[TrialSeries], chosen: Sequence[Ints], design: TrialDesign, exact: bool) -> TrialSample:
    values = np.concatenate([part.values[rows] for part, rows in zip(parts, chosen, strict=True)])
    labels = np.concatenate([part.sessions[rows] for part, rows in zip(parts, chosen, strict=True)])
    sample = TrialSample(
        values,
        anytime=design.bounds == "anytime" or not exact,
        session_sizes=tuple(sorted(np.unique(labels, return_counts=True)[1].tolist())),
        correlation=design.session_correlation,
    )
    is_assisted = design.bounds == "sim-assisted" and any(len(part.episodes) for part in parts)
    if not is_assisted or min(map(len, chosen)) < design.needed:
        return sample
    end = design.needed + design.pool
    # A stratum that nothing mirrors has a simulator that always says yes.
    episodes = [np.nan_to_num(part.episodes) if len(part.episodes) else np.ones(end) for part in parts]
    paired = [simulated[part.starts[rows]] for simulated, part, rows in zip(episodes, parts, chosen, strict=True)]
    pool = [simulated[design.needed : end] for simulated in episodes]
    return replace(sample, worth=effective_sample(values, np.concatenate(paired), np.concatenate(pool)))
