"""Take one log from its first replay to its diagnosis."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from simgate.diagnosis.baseline import CLEAR_DEPARTURE, Baseline, rough_readings
from simgate.diagnosis.channels import find_channels, shown_parameters
from simgate.diagnosis.findings import FittedCause, LogDiagnosis, ReplayedSignal
from simgate.diagnosis.fitting import Fit
from simgate.diagnosis.investigation import BestFits, LogInvestigation
from simgate.diagnosis.models.catalogue import READ_DIRECTLY
from simgate.diagnosis.plain_signs import lasting_noise
from simgate.diagnosis.replay import Hypothesis, Replayer
from simgate.diagnosis.request import ReplayRequest
from simgate.diagnosis.verdict import own_loss
from simgate.engines.mujoco.class_stepper import ClassStepper
from simgate.faults.base import FaultDraw, PhysicalFault
from simgate.system.text import short_list

_DRAWN_SIGNALS = 4
_MOVED_AS_MODELLED = "The robot moved as its model does without it, and would not have with it."


def diagnose(request: ReplayRequest, on_progress: Callable[[str], None], show_life: Callable[[], None]) -> LogDiagnosis:
    """Replay a log, and say which candidate fits it. `show_life` is called after every few ticks."""
    stepper = ClassStepper(request.task, 1, ())
    spec = stepper.spec
    channels = find_channels(stepper, request.log)
    if not any(channels.joints):
        return LogDiagnosis("not_replayed", "The log has no observation that measures a joint, to steer a replay by.")
    parameters = shown_parameters(stepper, request.log, channels)
    replayer = Replayer(stepper, request.log, channels, parameters, show_life)

    on_progress(f"replaying {len(replayer.all_ticks) * spec.period_s:.1f} s of its log")
    first_try = replayer.run(Hypothesis(replayer.delayed(0.0), rough_readings(replayer)))
    if first_try.error:
        return LogDiagnosis("not_replayed", f"The model cannot follow the log: {first_try.error.rstrip('.')}.")
    investigation = LogInvestigation(replayer, request.candidates, on_progress)
    diagnosis = _conclude(investigation)
    return replace(
        diagnosis,
        ruled_out={**diagnosis.ruled_out, **_not_in_the_values(investigation)},
        period_s=spec.period_s,
        parameters={name: value for name, value in parameters.items() if value != spec.parameters[name].default},
    )


def _conclude(investigation: LogInvestigation) -> LogDiagnosis:
    nominal = investigation.nominal
    nearest = investigation.fit_departure()
    if nearest and nearest.explanation.fits:
        return _explained(investigation, nearest)
    if nominal.main_departure and nominal.size_of(nominal.main_departure) >= CLEAR_DEPARTURE:
        return _unexplained(investigation, nearest)
    return _without_departure(investigation)


def _explained(investigation: LogInvestigation, best_fits: BestFits) -> LogDiagnosis:
    *earlier_fits, winner = best_fits.fits
    candidates = [fit.model.candidate for fit in best_fits.fits]
    # A sensor that begins to be late repeats a reading, and that is no dropout.
    late_signals = {candidate.target for candidate in candidates if candidate.fault == "observation_latency"}
    other_faults = [_as_draw(fit) for fit in earlier_fits]
    other_faults += [fault for fault in investigation.plain_faults if fault.target not in late_signals]

    def as_cause(fit: Fit) -> FittedCause:
        worse_by = max(winner.gain - fit.gain, 0.0) / max(own_loss(winner), 1.0)
        return _cause_of([_as_draw(fit), *other_faults], best_fits.explanation.misfit * (1 + worse_by))

    best = as_cause(winner)
    rivals = tuple(map(as_cause, best_fits.rivals))
    share = 1 - best_fits.explanation.unexplained_share
    as_well = f"{rivals[0].name} does as well" if rivals else "no other fault does as well"
    if best_fits.more_general and not rivals:
        as_well = f"no other fault does as well, but for {short_list(best_fits.more_general)} acting just like it"
    kept_names = {_name_of(fault) for cause in (best, *rivals) for fault in cause.faults}
    kept_names.update(best_fits.more_general)
    diagnosis = LogDiagnosis(
        finding="ambiguous" if rivals else "fits",
        reason=f"In a replay, {best.name} explains {share:.0%} of how the robot departs from its model, and {as_well}.",
        best=best,
        rivals=rivals,
        ruled_out=_all_but(kept_names, investigation, f"A replay under {best.name} is closer to the log."),
    )
    return _with_departure(diagnosis, investigation.nominal, best_fits.replay)


def _unexplained(investigation: LogInvestigation, nearest: BestFits | None) -> LogDiagnosis:
    reason = "The robot departs from its model, and none of the plausible faults explains how."
    nearest_cause = None
    if nearest and nearest.explanation.unexplained_share < 1:
        nearest_cause = _cause_of([_as_draw(fit) for fit in nearest.fits], nearest.explanation.misfit)
        reason += f" The nearest is {nearest_cause.name}."
    if nearest and nearest.better_unlisted:
        reason += f" The log does fit {nearest.better_unlisted}, which no fault can state."
    untried = _untried_physical_faults(investigation)
    if untried:
        reason += f" A replay cannot try {short_list(untried)}."
    ruled_out = _all_but((), investigation, "A replay under it still departs from the log.")
    diagnosis = LogDiagnosis("nothing_fits", reason, nearest_cause, ruled_out=ruled_out)
    return _with_departure(diagnosis, investigation.nominal, nearest.replay if nearest and nearest_cause else None)


def _untried_physical_faults(investigation: LogInvestigation) -> list[str]:
    """Return the candidate faults that could move the robot, and that have no model."""
    catalogue = investigation.replayer.spec.faults
    tried = {model.candidate.fault for model in investigation.models}
    names = dict.fromkeys(candidate.fault for candidate in investigation.candidates if candidate.fault not in tried)
    physical = [name for name in names if issubclass(catalogue[name], PhysicalFault)]
    return [name for name in physical if not catalogue[name].reaches and name != "part_pose"]


def _without_departure(investigation: LogInvestigation) -> LogDiagnosis:
    faults = investigation.plain_faults or lasting_noise(investigation.models)
    if faults:
        best = _cause_of(faults, misfit=1.0)
        reason = f"The log's own values show {best.name}, and the robot otherwise moves as its model does."
        kept_names = set(map(_name_of, faults))
    else:
        best = None
        reason = "In a replay the robot moves as its model does, so the cause is one that a replay cannot see."
        kept_names = investigation.uncontradicted_names()
    nominal = investigation.nominal
    return LogDiagnosis(
        finding="fits" if best else "no_departure",
        reason=reason,
        best=best,
        ruled_out=_all_but(kept_names, investigation, _MOVED_AS_MODELLED),
        signals=_signals_to_draw(best, nominal, nominal.replayer.all_ticks, fitted=None),
    )


def _all_but(kept_names: Collection[str], investigation: LogInvestigation, why: str) -> dict[str, str]:
    """Rule out each candidate that was replayed and is not among these."""
    return {model.candidate.name: why for model in investigation.models if model.candidate.name not in kept_names}


def _not_in_the_values(investigation: LogInvestigation) -> dict[str, str]:
    """Rule out the faults that would show in the logged values themselves, and do not."""
    shown_names = set(map(_name_of, investigation.plain_faults))
    ruled_out = {}
    for candidate in investigation.candidates:
        would_show = candidate.fault in READ_DIRECTLY and candidate.target in investigation.replayer.channels.signals
        if would_show and candidate.name not in shown_names:
            sign = "coarse steps" if candidate.fault == "quantisation" else "such gaps"
            ruled_out[candidate.name] = f"The logged {candidate.target} has no {sign}."
    return ruled_out


def _with_departure(diagnosis: LogDiagnosis, nominal: Baseline, fitted: Baseline | None) -> LogDiagnosis:
    ticks = nominal.main_departure
    assert ticks
    signals = _signals_to_draw(diagnosis.best, nominal, ticks, fitted)
    return replace(diagnosis, departure=nominal.describe(ticks), signals=signals)


def _signals_to_draw(
    best: FittedCause | None, nominal: Baseline, ticks: range, fitted: Baseline | None
) -> tuple[ReplayedSignal, ...]:
    """Return the values that depart most in these ticks. Those of a faulty sensor come first."""
    replayer = nominal.replayer
    target = best.faults[0].target if best else ""
    channels = sorted(nominal.channels_by_loss(ticks), key=lambda channel: replayer.channels.signals[channel] != target)
    signals = []
    for channel in channels[:_DRAWN_SIGNALS]:
        logged = replayer.logged[:, channel]
        # A sensor's fault is undone in the readings, so its prediction is what was logged, less the error.
        fitted_values = logged - fitted.track.errors[:, channel] if fitted else None
        label = replayer.channels.label(channel)
        signals.append(ReplayedSignal(label, logged, nominal.track.predicted[:, channel], fitted_values))
    return tuple(signals)


def _as_draw(fit: Fit) -> FaultDraw:
    return fit.model.as_draw(fit.guess, fit.model.scenario_values(fit.guess, fit.track.hypothesis))


def _name_of(fault: FaultDraw) -> str:
    return f"{fault.name} on {fault.target}"


def _cause_of(faults: Sequence[FaultDraw], misfit: float) -> FittedCause:
    rounded = [
        replace(fault, values={key: float(f"{value:.4g}") for key, value in fault.values.items()}) for fault in faults
    ]
    return FittedCause(_name_of(faults[0]), tuple(rounded), round(misfit, 2))
