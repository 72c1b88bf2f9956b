"""Fit every candidate cause to a departure. Each round gives more care to fewer of them."""

from collections.abc import Callable, Sequence

import numpy as np

from simgate.diagnosis.baseline import Baseline, best_stretch
from simgate.diagnosis.fitting import (
    LEAD_IN_TICKS,
    Fit,
    best_first_guess,
    over_whole_log,
    refine_steps,
    refine_values,
    trim_timing,
)
from simgate.diagnosis.models.base import FaultModel

WINDOW_TICKS = 40
_SUSPECT_JOINTS = 6
_CORE_SHARE = 0.25
_SEMIFINALISTS = 12
_FINALISTS = 5
_WORTH_REFINING = 0.2
_WORTH_TIMING = 0.45
_WORTH_POLISHING = 0.7
"""A fit goes on to each next step if it has this share of the best one's gain."""


def models_near(departure: range, baseline: Baseline, models: Sequence[FaultModel]) -> list[FaultModel]:
    """Leave out the faults of single joints that follow the model, while other joints depart from it."""
    measured = baseline.replayer.channels.joints
    joints = [name for name in baseline.parts_by_loss(departure[:WINDOW_TICKS]) if name in measured]
    following = set(joints[_SUSPECT_JOINTS:])
    return [model for model in models if model.candidate.target not in following]


def run_contest(departure: range, models: Sequence[FaultModel], on_progress: Callable[[str], None]) -> list[Fit]:
    """Fit the models to the first ticks of a departure, and then the best of them to the whole log.

    Return those, with the best first.
    """
    all_ticks = models[0].replayer.all_ticks
    departure = _core_of(departure, models[0].baseline)
    onset = departure.start - 1 if departure.start > LEAD_IN_TICKS // 2 else 0
    window = all_ticks[max(onset - LEAD_IN_TICKS, 0) : onset + WINDOW_TICKS]

    on_progress(f"trying {len(models)} faults")
    first_fits = _best_of_each([best_first_guess(model, onset, window) for model in models], "promise")
    least_promise = _WORTH_REFINING * first_fits[0].promise
    promising = [fit for fit in first_fits[:_SEMIFINALISTS] if fit.promise >= least_promise] or first_fits[:1]

    on_progress(f"fitting the best {len(promising)}")
    fits = [refine_values(trim_timing(fit)) for fit in promising]
    fits = [refine_values(refine_steps(fit)) for fit in _leading(fits, _WORTH_TIMING)]

    on_progress("testing them on the whole log")
    whole_fits = [over_whole_log(fit.model, fit.guess) for fit in _leading(fits, _WORTH_TIMING)[:_FINALISTS]]
    imitator = _best_of_each(whole_fits, "gain")[0]
    if not imitator.model.is_borne_out(imitator.guess, imitator.track):
        whole_fits += _like_the_leader(imitator, models)  # What it imitates may have had a poor first guess.
    whole_fits = _borne_out(whole_fits)
    leader = _polish(_best_of_each(whole_fits, "gain")[0])
    others = [fit for fit in whole_fits if fit.model is not leader.model]
    others += _like_the_leader(leader, models)
    polished = [_polish(fit) for fit in _best_of_each(others, "gain") if fit.gain >= _WORTH_POLISHING * leader.gain]
    return _best_of_each(_borne_out([leader, *polished, *others]), "gain")


def _core_of(departure: range, baseline: Baseline) -> range:
    """Leave out a slight departure that happens to come just before a large one."""
    levels = baseline.levels[departure.start : departure.stop]
    core = best_stretch(levels - max(_CORE_SHARE * float(np.median(levels)), 1.0))
    return departure[core.start :]


def _polish(fit: Fit) -> Fit:
    return refine_steps(refine_values(fit))


def _borne_out(fits: list[Fit]) -> list[Fit]:
    """Return the fits that do not merely imitate another fault, or all if each does."""
    return [fit for fit in fits if fit.model.is_borne_out(fit.guess, fit.track)] or fits


def _like_the_leader(leader: Fit, models: Sequence[FaultModel]) -> list[Fit]:
    """Try what the leader found with the causes that are akin to it. One may only have had a poor first guess."""
    by_name = {model.candidate.name: model for model in models}
    return [
        over_whole_log(model, guess)
        for model in by_name.values()
        for guess in model.guesses_like(leader.model, leader.guess)
    ]


def _best_of_each(fits: Sequence[Fit], measure: str) -> list[Fit]:
    """Return the fits with the best first. A cause that has several is left with its best."""
    by_name: dict[tuple[str, type], Fit] = {}
    for fit in sorted(fits, key=lambda fit: -getattr(fit, measure)):
        by_name.setdefault((fit.name, type(fit.model)), fit)
    return list(by_name.values())


def _leading(fits: Sequence[Fit], share: float) -> list[Fit]:
    """Return the best fit, and then those that have this share of its gain."""
    best, *others = _best_of_each(fits, "gain")
    return [best, *(fit for fit in others if fit.gain >= share * best.gain)]
