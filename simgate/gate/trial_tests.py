"""What trials show under a design. `trial_checks` puts it into words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.gate.checks import Design
from simgate.gate.trial_series import Series
from simgate.stats import betting, binomial
from simgate.stats.assisted import effective_sample

Finding = Literal["pass", "miss", "too few", "errors", "judged before", "contradicted", "not shown"]


@dataclass(frozen=True)
class Sample:
    values: Floats
    anytime: bool
    worth: tuple[float, float] | None = None
    """With the simulator's help: the successes and the count of as many plain trials as it is worth."""

    def lower(self, confidence: float) -> float:
        return self._bound(self.values, self.worth, confidence)

    def upper(self, confidence: float) -> float:
        return 1 - self._bound(
            1 - self.values, self.worth and (self.worth[1] - self.worth[0], self.worth[1]), confidence
        )

    def _bound(self, values: Floats, worth: tuple[float, float] | None, confidence: float) -> float:
        if worth:
            return binomial.lower_bound(*worth, confidence)
        if (values % 1).any():
            scores, times = np.unique(values, return_counts=True)
            return betting.lower_bound(dict(zip(scores.tolist(), times.tolist(), strict=True)), confidence)
        return (betting.rate_bound if self.anytime else binomial.lower_bound)(
            int(values.sum()), len(values), confidence
        )


@dataclass(frozen=True)
class TrialTest:
    finding: Finding
    judged: Sample
    shown: Sample
    """The trials that the finding rests on."""
    complete: bool
    """Whether the judged ones have reached their count."""


def judge_trials(
    series: Mapping[str, Series],
    design: Design,
    threshold: float,
    confidences: tuple[float, float],
    exact: bool,
    earlier: Design | None,
) -> TrialTest:
    """`confidences` are for a pass and for a hold. `exact` says that the values are successes, and no score.

    `earlier` is the design under which this check was begun or first judged. It has to pass too.
    """
    (confidence, strict), parts = confidences, [series[stratum] for stratum in design.strata]
    chosen = _choose(parts, [part.fresh for part in parts], design)
    judged, complete = _sample(parts, chosen, design, exact), min(map(len, chosen)) >= design.needed
    fresh = [part.values[part.fresh] for part in parts]
    # Every stratum weighs the same, and these bounds hold however often trials are added.
    so_far = Sample(np.concatenate([values[: min(map(len, fresh))] for values in fresh]), anytime=True)

    def found(finding: Finding, shown: Sample = judged) -> TrialTest:
        return TrialTest(finding, judged, shown, complete)

    first_look = complete and earlier in (None, design) and all(part.fresh.all() for part in parts)
    for sample in (judged, so_far) if first_look else (so_far,):
        if len(sample.values) and sample.values.mean() < threshold and sample.upper(strict) < threshold:
            return found("miss", sample)
    if not complete:
        return found("too few")
    if design.bounds == "sim-assisted" and any(np.isnan(part.episodes).any() for part in parts):
        return found("errors")
    if judged.lower(confidence) < threshold:
        return found("not shown")
    if earlier and (before := _as_before(series, earlier, exact)).lower(confidence) < threshold:
        return found("judged before", before)
    rest = Sample(
        np.concatenate([np.delete(part.values, rows) for part, rows in zip(parts, chosen, strict=True)]), not exact
    )
    if len(rest.values) and (rest.upper(confidence) < threshold or np.concatenate(fresh).mean() < threshold - 1e-12):
        return found("contradicted", rest)
    return found("pass")


def _as_before(series: Mapping[str, Series], design: Design, exact: bool) -> Sample:
    """On the trials as they now stand, stale ones too, so that a corrected outcome counts."""
    parts = [series[stratum] for stratum in design.strata if stratum in series]
    chosen = _choose(parts, [np.ones(len(part.values), dtype=bool) for part in parts], design)
    whole = len(parts) == len(design.strata) and min(map(len, chosen)) >= design.needed
    lost = (
        whole
        and design.bounds == "sim-assisted"
        and max(len(part.episodes) for part in parts) < design.needed + design.pool
    )
    return _sample(parts, chosen, design, exact) if whole and not lost else Sample(np.zeros(0), True)


def _choose(parts: Sequence[Series], usable: Sequence[Bools], design: Design) -> list[Ints]:
    """For each stratum, the rows that are judged."""
    rows = [np.flatnonzero(mask) for mask in usable]
    if design.bounds == "anytime":
        return [found[: max(min(map(len, rows)), design.needed)] for found in rows]
    for place, part in enumerate(parts):
        if design.bounds == "sim-assisted" and len(part.episodes):
            # The first trial from each of the first starts, so that nobody picks which starts are run.
            starts, firsts = np.unique(part.starts[rows[place]], return_index=True)
            rows[place] = rows[place][firsts[(starts >= 0) & (starts < design.needed)]]
    return [found[: design.needed] for found in rows]


def _sample(parts: Sequence[Series], chosen: Sequence[Ints], design: Design, exact: bool) -> Sample:
    values = np.concatenate([part.values[rows] for part, rows in zip(parts, chosen, strict=True)])
    if (
        design.bounds != "sim-assisted"
        or not any(len(p.episodes) for p in parts)
        or min(map(len, chosen)) < design.needed
    ):
        return Sample(values, design.bounds == "anytime" or not exact)
    end = design.needed + design.pool
    # A stratum that nothing mirrors has a simulator that always says yes.
    episodes = [np.nan_to_num(p.episodes) if len(p.episodes) else np.ones(end) for p in parts]
    sim = np.concatenate([one[part.starts[rows]] for one, part, rows in zip(episodes, parts, chosen, strict=True)])
    return Sample(
        values, False, effective_sample(values, sim, np.concatenate([one[design.needed : end] for one in episodes]))
    )
