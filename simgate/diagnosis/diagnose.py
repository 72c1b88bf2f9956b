"""Take one log from its first replay to its diagnosis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from simgate.diagnosis import plain_signs
from simgate.diagnosis.baseline import CLEAR_DEPARTURE, Baseline, healthy_baseline, rough_readings, with_everyday_delay
from simgate.diagnosis.channels import find_channels, shown_parameters
from simgate.diagnosis.contest import WINDOW_TICKS, models_near, run_contest
from simgate.diagnosis.findings import FittedCause, LogDiagnosis, LogFinding, ReplayedSignal
from simgate.diagnosis.fitting import Fit
from simgate.diagnosis.models.base import FaultModel
from simgate.diagnosis.models.catalogue import READ_DIRECTLY, models_of
from simgate.diagnosis.replay import Hypothesis, Replayer
from simgate.diagnosis.request import Candidate, ReplayRequest
from simgate.diagnosis.verdict import Explanation, best_and_rivals, explain, is_contradicted, own_loss
from simgate.engines.mujoco.class_stepper import ClassStepper
from simgate.faults.base import FaultDraw
from simgate.system.text import short_list

_DRAWN_SIGNALS = 4


@dataclass(frozen=True)
class _Attempt:
    """The best cause of one contest, on top of any that were found before it."""

    fits: tuple[Fit, ...]
    rivals: Sequence[Fit]
    replay: Baseline
    """The replay under all of `fits`."""
    explanation: Explanation


def diagnose(request: ReplayRequest, on_progress: Callable[[str], None], show_life: Callable[[], None]) -> LogDiagnosis:
    """Replay a log, and say which candidate fits it. `show_life` is called after every few ticks."""
    stepper = ClassStepper(request.task, 1, ())
    channels = find_channels(stepper, request.log)
    if not any(channels.joints):
        return LogDiagnosis("not_replayed", "The log has no observation that measures a joint, to steer a replay by.")
    parameters = shown_parameters(stepper, request.log, channels)
    replayer = Replayer(stepper, request.log, channels, parameters, show_life)
    on_progress(f"replaying {len(replayer.all_ticks) * stepper.spec.period_s:.1f} s of its log")
    first_try = replayer.run(Hypothesis(replayer.delayed(0.0), rough_readings(replayer)))
    if first_try.error:
        return LogDiagnosis("not_replayed", f"The model cannot follow the log: {first_try.error.rstrip('.')}.")
    diagnosis = _Investigation(replayer, request.candidates, on_progress).run()
    defaults = stepper.spec.parameters
    unusual = {name: value for name, value in parameters.items() if value != defaults[name].default}
    return replace(diagnosis, period_s=stepper.spec.period_s, parameters=unusual)


class _Investigation:
    def __init__(self, replayer: Replayer, candidates: Sequence[Candidate], on_progress: Callable[[str], None]) -> None:
        self._replayer = replayer
        self._candidates = candidates
        self._on_progress = on_progress
        roundings = plain_signs.find_roundings(replayer, candidates)
        is_valid = ~plain_signs.repeated_readings(replayer)
        for rounding in roundings:  # A coarse reading repeats without being stale.
            is_valid[rounding.onset :, replayer.channels.of_signal(rounding.signal)] = True
        self._nominal = healthy_baseline(replayer, is_valid, plain_signs.rounding_noise(replayer, roundings))
        self._models = self._models_on(self._nominal)
        self._plain_faults = [
            *plain_signs.rounding_faults(roundings, replayer.spec.period_s),
            *plain_signs.stale_faults(self._nominal),
        ]

    def _models_on(self, baseline: Baseline) -> list[FaultModel]:
        return [model for candidate in self._candidates for model in models_of(candidate, baseline)]

    def run(self) -> LogDiagnosis:
        nominal = self._nominal
        departure = nominal.main_departure
        if not departure:
            return self._without_departure()
        attempt = self._attempt(nominal, self._models) if self._models else None
        if attempt and not attempt.explanation.fits:
            attempt = self._with_second_fault(attempt) or attempt
        if attempt and attempt.explanation.fits:
            return self._explained(attempt)
        if nominal.size_of(departure) < CLEAR_DEPARTURE:
            return self._without_departure()
        return self._unexplained(attempt)

    def _attempt(self, baseline: Baseline, models: Sequence[FaultModel], earlier: tuple[Fit, ...] = ()) -> _Attempt:
        departure = baseline.main_departure
        assert departure
        finalists = run_contest(departure, models_near(departure, baseline, models) or models, self._on_progress)
        best, rivals = best_and_rivals(finalists)
        replay = Baseline(self._replayer, best.track.hypothesis, like=self._nominal)
        fits = (*earlier, best)
        is_on_time = all(fit.track.hypothesis.commands is fit.model.baseline.hypothesis.commands for fit in fits)
        if is_on_time and not explain(self._nominal, replay, best).fits:
            replay = with_everyday_delay(replay, like=self._nominal)  # The fault may have misled its first choice.
        return _Attempt(fits, rivals, replay, explain(self._nominal, replay, best))

    def _with_second_fault(self, first: _Attempt) -> _Attempt | None:
        """Try to explain what the first fault leaves. Any two would fit too much, so only two pairs are allowed.

        One is the same fault on another target. The other is a robot that always differs from its model, as by a
        delay, and then gets a fault in mid-episode.
        """
        [fit] = first.fits
        left = first.replay.main_departure
        if not left or fit.gain <= 0:
            return None
        is_lasting = fit.guess.onset == 0 and fit.guess.end is None
        may_be_any = is_lasting and (left.start > WINDOW_TICKS // 2 or fit.model.candidate.fault == "command_latency")
        models = [
            model
            for model in self._models_on(first.replay)
            if model.candidate.name != fit.name and (may_be_any or model.candidate.fault == fit.model.candidate.fault)
        ]
        if not models or (first.rivals and not may_be_any):
            return None
        second = self._attempt(first.replay, models, earlier=first.fits)
        fits_alone = explain(first.replay, second.replay, second.fits[-1]).fits
        return second if second.explanation.fits and fits_alone else None

    def _explained(self, attempt: _Attempt) -> LogDiagnosis:
        misfit = attempt.explanation.misfit
        latest = attempt.fits[-1]
        late_signals = {
            fit.model.candidate.target for fit in attempt.fits if fit.name.startswith("observation_latency")
        }
        others = [_as_draw(fit) for fit in attempt.fits[:-1]]
        others += [fault for fault in self._plain_faults if fault.target not in late_signals]

        def as_cause(fit: Fit) -> FittedCause:
            worse_by = (latest.gain - fit.gain) / max(own_loss(latest), 1.0)
            return _cause_of([_as_draw(fit), *others], misfit * (1 + max(worse_by, 0.0)))

        best = as_cause(latest)
        rivals = tuple(map(as_cause, attempt.rivals))
        explained = f"explains {1 - attempt.explanation.unexplained_share:.0%} of how the robot departs from its model"
        if rivals:
            reason = f"In a replay of the log, {best.name} {explained}, and {rivals[0].name} does as well."
        else:
            reason = f"In a replay of the log, {best.name} {explained}, and no other fault does as well."
        kept = {_name_of(fault) for cause in (best, *rivals) for fault in cause.faults}
        why = f"A replay under it is further from the log than one under {best.name}."
        ruled_out = {model.candidate.name: why for model in self._models if model.candidate.name not in kept}
        return self._diagnosis("ambiguous" if rivals else "fits", reason, ruled_out, best, rivals, attempt.replay)

    def _unexplained(self, attempt: _Attempt | None) -> LogDiagnosis:
        reason = "The robot departs from its model, and none of the plausible faults explains how."
        nearest = None
        if attempt and attempt.explanation.unexplained_share < 1:
            nearest = _cause_of([_as_draw(fit) for fit in attempt.fits], attempt.explanation.misfit)
            share = attempt.explanation.unexplained_share
            reason += f" The nearest, {nearest.name}, leaves {share:.0%} of it."
        tried = {model.candidate.fault for model in self._models} | set(READ_DIRECTLY)
        untried = [candidate.fault for candidate in self._candidates if candidate.fault not in tried]
        faults = self._replayer.spec.faults
        physical = [name for name in dict.fromkeys(untried) if faults[name].category in ("content", "physics")]
        physical = [name for name in physical if name != "parameter" and not name.startswith("instruction")]
        if physical:
            reason += f" A replay cannot try {short_list(physical)}."
        why = "A replay under it still departs from the log."
        ruled_out = {model.candidate.name: why for model in self._models}
        return self._diagnosis("nothing_fits", reason, ruled_out, nearest, (), attempt.replay if attempt else None)

    def _without_departure(self) -> LogDiagnosis:
        faults = self._plain_faults or plain_signs.lasting_noise(self._models)
        why = "The robot moved as its model does without it, and would not have with it."
        if faults:
            best = _cause_of(faults, misfit=1.0)
            reason = f"The log's own values show {best.name}, and the robot otherwise moves as its model does."
            kept = set(map(_name_of, faults))
            ruled_out = {model.candidate.name: why for model in self._models if model.candidate.name not in kept}
            return self._diagnosis("fits", reason, ruled_out, best, (), None)

        self._on_progress(f"testing {len(self._models)} faults against it")
        last_ticks = self._replayer.all_ticks[-WINDOW_TICKS:]
        possible = {model.candidate.name for model in self._models if not is_contradicted(model, last_ticks)}
        ruled_out = {model.candidate.name: why for model in self._models if model.candidate.name not in possible}
        reason = "In a replay of the log the robot moves as its model does, so the cause is one that a replay misses."
        return self._diagnosis("no_departure", reason, ruled_out, None, (), None)

    def _diagnosis(
        self,
        finding: LogFinding,
        reason: str,
        ruled_out: dict[str, str],
        best: FittedCause | None,
        rivals: tuple[FittedCause, ...],
        fitted: Baseline | None,
    ) -> LogDiagnosis:
        nominal = self._nominal
        channels = self._replayer.channels
        shown = {_name_of(fault) for fault in self._plain_faults}
        for candidate in self._candidates:
            is_readable = candidate.fault in READ_DIRECTLY and candidate.target in channels.signals
            if is_readable and candidate.name not in shown:
                lacks = "coarse steps" if candidate.fault == "quantisation" else "such gaps"
                ruled_out[candidate.name] = f"The logged {candidate.target} has no {lacks}."

        departure = nominal.main_departure if fitted or finding == "nothing_fits" else None
        drawn = nominal.channels_by_loss(departure or self._replayer.all_ticks)
        if best and best.faults[0].target in channels.signals:
            drawn.sort(key=lambda channel: channels.signals[channel] != best.faults[0].target)
        signals = [self._drawn_signal(channel, fitted) for channel in drawn[:_DRAWN_SIGNALS]]
        return LogDiagnosis(
            finding,
            reason,
            best,
            rivals,
            ruled_out,
            (departure and nominal.describe(departure)) or None,
            tuple(signals),
        )

    def _drawn_signal(self, channel: int, fitted: Baseline | None) -> ReplayedSignal:
        logged = self._replayer.logged[:, channel]
        # A sensor's fault is undone in the readings, so its prediction is what was logged, less the error.
        fitted_values = logged - fitted.track.errors[:, channel] if fitted else None
        name = self._replayer.channels.label(channel)
        return ReplayedSignal(name, logged, self._nominal.track.predicted[:, channel], fitted_values)


def _as_draw(fit: Fit) -> FaultDraw:
    return fit.model.as_draw(fit.guess, fit.model.scenario_values(fit.guess, fit.track.hypothesis))


def _name_of(fault: FaultDraw) -> str:
    return f"{fault.name} on {fault.target}"


def _cause_of(faults: Sequence[FaultDraw], misfit: float) -> FittedCause:
    rounded = [
        replace(fault, values={key: float(f"{value:.4g}") for key, value in fault.values.items()}) for fault in faults
    ]
    return FittedCause(_name_of(faults[0]), tuple(rounded), round(misfit, 2))
