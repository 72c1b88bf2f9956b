"""Decide whether the best cause explains a log, and which other causes do so too."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from simgate.arrays import Bools
from simgate.diagnosis.baseline import Baseline
from simgate.diagnosis.fitting import CHANCE_SHARE, LEAD_IN_TICKS, Fit, try_guess
from simgate.diagnosis.models.base import FaultModel
from simgate.diagnosis.models.commands import DelayModel, JitterModel, LostCommandsModel
from simgate.diagnosis.models.sensors import NoiseModel, SensorModel

MOST_UNEXPLAINED_SHARE = 0.42
MOST_MISFIT = 3.5
"""A cause fits if it leaves at most that share of the departure, and errors at most this many times the usual."""
_MOST_MISFIT_AT_A_LIMIT = 1.5
"""A fit that runs into its fault's limit wants more than that fault can give, unless it is close."""
_MOST_MISFIT_OF_A_SENSOR = 1.9
"""A real motor or floor is only roughly like its fault. A sensor's bias or delay is just that, so it fits closely."""
_LEAST_USUAL_LEVEL = 0.5
_RIVAL_SHARE = 0.1
_LEAST_MARGIN = 25.0
"""A rival fits as well if its loss is within that share of the best's, or within this much."""
_SUBSTANTIAL_SEVERITY = 0.5
_SPECIAL_CASES = {
    "thermal_fade": ("actuator_saturation",),
    "payload": ("added_mass",),
}
"""By fault: those that it can imitate exactly. It has to beat them, and is no rival of theirs."""


@dataclass(frozen=True)
class GoodnessOfFit:
    """How much of a departure is left once a cause is added to the replay."""

    misfit: float
    """The errors that are left, as a multiple of those of a robot that follows its model."""
    unexplained_share: float
    fits: bool


def ticks_to_explain(nominal: Baseline, fitted: Baseline) -> Bools:
    """Return the ticks at which the robot departs from the model, with the cause or without it."""
    first = nominal.main_departure
    assert first
    is_departing = np.zeros(len(nominal.levels), bool)
    for stretch in (*nominal.departures, *fitted.departures):
        is_departing[max(stretch.start, first.start) : stretch.stop] = True
    return is_departing


def explain(nominal: Baseline, fitted: Baseline, fit: Fit) -> GoodnessOfFit:
    """Compare a replay under a cause with the one under none. Each is judged by twins of its own."""
    ticks = ticks_to_explain(nominal, fitted)
    usual = nominal.usual_level
    before = float(nominal.levels[ticks].mean())
    after = float(fitted.levels[ticks].mean())
    misfit = after / max(usual, _LEAST_USUAL_LEVEL)
    share = max(after - usual, 0.0) / max(before - usual, 1e-9)
    is_close = share <= MOST_UNEXPLAINED_SHARE and misfit <= _most_misfit(fit)
    return GoodnessOfFit(misfit, share, fits=is_close and fit.model.is_borne_out(fit.guess, fit.track))


def _most_misfit(fit: Fit) -> float:
    if _is_at_a_limit(fit):
        return _MOST_MISFIT_AT_A_LIMIT
    return _MOST_MISFIT_OF_A_SENSOR if isinstance(fit.model, SensorModel) else MOST_MISFIT


def _is_at_a_limit(fit: Fit) -> bool:
    strength = fit.guess.values.get(fit.model.strength_key)
    return strength is not None and bool(np.isclose(strength, fit.model.limits(fit.model.strength_key), 0.05).any())


def own_loss(best: Fit) -> float:
    """Return the loss that the best fit leaves, in the ticks at which the robot departs from the baseline."""
    baseline = best.model.baseline
    losses = baseline.tick_losses.copy()
    losses[best.track.ticks.start : best.track.ticks.stop] -= best.gains
    return float(sum(losses[stretch.start : stretch.stop].sum() for stretch in baseline.departures))


def is_clearly_better(fit: Fit, than: Fit) -> bool:
    """Return whether one fit lowers the loss by more than another does, beyond what chance would give."""
    return fit.gain - than.gain > max(_RIVAL_SHARE * own_loss(fit), CHANCE_SHARE * fit.gain, _LEAST_MARGIN)


@dataclass(frozen=True)
class LeadingFits:
    """The fits that are as good as the best."""

    best: Fit
    """The simplest of them."""
    rivals: list[Fit]
    more_general: list[str]
    """The causes that fit only by acting just like a simpler one of them."""


def leading_fits(finalists: Sequence[Fit]) -> LeadingFits:
    """Sort the finalists that no other clearly beats. The best is the first of `finalists`."""
    leading = [fit for fit in finalists if not is_clearly_better(finalists[0], than=fit)]
    best, *others = [fit for fit in leading if not any(_includes(fit, other) for other in leading)]
    rivals = list({fit.name: fit for fit in reversed(others) if fit.name != best.name}.values())[::-1]
    simple_names = {fit.name for fit in (best, *rivals)}
    more_general = dict.fromkeys(fit.name for fit in leading if fit.name not in simple_names)
    return LeadingFits(best, rivals, list(more_general))


def _includes(general: Fit, special: Fit) -> bool:
    """Return whether one cause is only a roundabout way to say the other."""
    wide = general.model.candidate
    narrow = special.model.candidate
    if wide.fault == narrow.fault:  # A fault of all joints shows only in those that it holds back.
        single_joints = general.model.spec.single_joints
        return narrow.target in single_joints and wide.target not in single_joints
    if wide.target != narrow.target:
        return False
    if isinstance(general.model, JitterModel):  # It chooses each tick's delay freely.
        return isinstance(special.model, DelayModel | LostCommandsModel)
    if (wide.fault, narrow.fault) == ("friction_patch", "friction"):
        return special.guess.onset <= LEAD_IN_TICKS
    if (wide.fault, narrow.fault) == ("friction", "friction_patch"):
        return general.guess.onset > LEAD_IN_TICKS  # A floor that turns slippery under a walking robot is a patch.
    return narrow.fault in _SPECIAL_CASES.get(wide.fault, ())


def is_contradicted(model: FaultModel, ticks: range) -> bool:
    """Return whether a robot that follows its model in these ticks cannot have had a substantial fault of this kind."""
    if isinstance(model, NoiseModel):
        return model.candidate.severity_of(model.usual_level) < 0
    for guess in model.first_guesses(ticks.start):
        fit = try_guess(model, guess, ticks)
        strength = model.scenario_values(guess, fit.track.hypothesis).get(model.strength_key)
        severity = 1.0 if strength is None else model.candidate.severity_of(strength)
        least_gain = -_LEAST_MARGIN if severity >= _SUBSTANTIAL_SEVERITY else _LEAST_MARGIN
        if severity >= 0 and fit.gains.sum() > least_gain:
            return False
    return True
