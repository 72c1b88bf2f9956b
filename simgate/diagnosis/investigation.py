"""Look for the cause of a departure: one fault if that will do, or else one of a few pairs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from simgate.diagnosis import plain_signs
from simgate.diagnosis.baseline import Baseline, healthy_baseline, with_everyday_delay
from simgate.diagnosis.contest import WINDOW_TICKS, models_near, run_contest
from simgate.diagnosis.fitting import Fit
from simgate.diagnosis.models.base import FaultModel
from simgate.diagnosis.models.catalogue import models_of
from simgate.diagnosis.models.physics import PlacedModel
from simgate.diagnosis.models.unlisted import UnlistedModel, unlisted_models
from simgate.diagnosis.replay import Replayer
from simgate.diagnosis.request import Candidate
from simgate.diagnosis.verdict import GoodnessOfFit, explain, is_clearly_better, is_contradicted, leading_fits

_EVENT_SIZE = 30.0
_EVENT_LEVEL = 2.0
"""A departure of this size and this mean level is more than a fall's last ticks leave of a true cause."""


@dataclass(frozen=True)
class BestFits:
    """The winner of a contest, on top of any fault that was found before it."""

    fits: tuple[Fit, ...]
    """The winner is the last."""
    rivals: Sequence[Fit]
    more_general: list[str]
    replay: Baseline
    """The replay under all of `fits`."""
    explanation: GoodnessOfFit
    better_unlisted: str = ""
    """A cause that is none of the faults and fits clearly better, if there is one. The winner then does not fit."""


class LogInvestigation:
    """One log, its replay with no fault, and the candidates that can be tried on it."""

    def __init__(self, replayer: Replayer, candidates: Sequence[Candidate], on_progress: Callable[[str], None]) -> None:
        self.replayer = replayer
        self.candidates = candidates
        self._on_progress = on_progress
        roundings = plain_signs.find_roundings(replayer, candidates)
        is_valid = ~plain_signs.repeated_readings(replayer)
        for rounding in roundings:  # A coarse reading repeats without being stale.
            is_valid[rounding.onset :, replayer.channels.of_signal(rounding.signal)] = True
        self.nominal = healthy_baseline(replayer, is_valid, plain_signs.rounding_noise(replayer, roundings))
        self.models = self._models_on(self.nominal)
        self.plain_faults = [
            *plain_signs.rounding_faults(roundings, replayer.spec.period_s),
            *plain_signs.stale_faults(self.nominal),
        ]
        """The faults that the logged values themselves show. The nominal replay already allows for them."""

    def fit_departure(self) -> BestFits | None:
        """Return what comes nearest to explaining the departure. It is None with no departure or nothing to try."""
        if not self.nominal.main_departure or not self.models:
            return None
        first = self._contest(self.nominal, self.models)
        if first.better_unlisted or (first.explanation.fits and not _leaves_a_later_event(first)):
            return first
        return self._with_second_fault(first) or replace(first, explanation=replace(first.explanation, fits=False))

    def uncontradicted_names(self) -> set[str]:
        """Return the candidates that the robot may have had, although it moved as its model does."""
        self._on_progress(f"testing {len(self.models)} faults against it")
        last_ticks = self.replayer.all_ticks[-WINDOW_TICKS:]
        return {model.candidate.name for model in self.models if not is_contradicted(model, last_ticks)}

    def _models_on(self, baseline: Baseline) -> list[FaultModel]:
        return [model for candidate in self.candidates for model in models_of(candidate, baseline)]

    def _contest(self, baseline: Baseline, models: Sequence[FaultModel], earlier: tuple[Fit, ...] = ()) -> BestFits:
        departure = baseline.main_departure
        assert departure
        suspects = models_near(departure, baseline, models) or models
        leading = leading_fits(run_contest(departure, suspects, self._on_progress))
        best = leading.best
        replay = Baseline(self.replayer, best.track.hypothesis, like=self.nominal)
        is_on_time = replay.hypothesis.commands is self.nominal.hypothesis.commands
        if is_on_time and not explain(self.nominal, replay, best).fits:
            replay = with_everyday_delay(replay, like=self.nominal)  # The fault may have misled its first choice.
        explanation = explain(self.nominal, replay, best)
        better_unlisted = self._better_unlisted_cause(baseline, best)
        if better_unlisted:
            explanation = replace(explanation, fits=False)
        return BestFits((*earlier, best), leading.rivals, leading.more_general, replay, explanation, better_unlisted)

    def _better_unlisted_cause(self, baseline: Baseline, best: Fit) -> str:
        """Describe a cause that is none of the faults, if one fits the log and is clearly better than the winner."""
        departure = baseline.main_departure
        assert departure
        self._on_progress("trying causes that are not on the list")
        models = unlisted_models(baseline, departure[:WINDOW_TICKS], best.model.candidate.target)
        [unlisted, *_] = run_contest(departure, models, on_progress=lambda _: None)
        assert isinstance(unlisted.model, UnlistedModel)
        if not is_clearly_better(unlisted, than=best):
            return ""
        replay = Baseline(self.replayer, unlisted.track.hypothesis, like=self.nominal)
        return unlisted.model.describe(unlisted.guess) if explain(self.nominal, replay, unlisted).fits else ""

    def _with_second_fault(self, first: BestFits) -> BestFits | None:
        """Try to explain what the first fault leaves. Any two would fit too much, so only two pairs are allowed.

        One is the same fault on another target. The other is a robot that always differs from its model, as by a
        delay, and then gets a fault elsewhere in mid-episode.
        """
        [fit] = first.fits
        fault = fit.model.candidate.fault
        remaining = first.replay.main_departure
        if not remaining or fit.gain <= 0:
            return None
        may_be_any = _is_lasting(fit) and (remaining.start > WINDOW_TICKS // 2 or fault == "command_latency")
        models = [
            model
            for model in self._models_on(first.replay)
            if model.candidate.target != fit.model.candidate.target and (may_be_any or model.candidate.fault == fault)
        ]
        if not models or (first.rivals and not may_be_any):
            return None
        second = self._contest(first.replay, models, earlier=first.fits)
        explains_the_rest = explain(first.replay, second.replay, second.fits[-1]).fits
        return second if second.explanation.fits and explains_the_rest else None


def _is_lasting(fit: Fit) -> bool:
    is_walked_onto = isinstance(fit.model, PlacedModel)
    return not is_walked_onto and fit.guess.end is None and fit.guess.onset < WINDOW_TICKS // 2


def _leaves_a_later_event(best_fits: BestFits) -> bool:
    """Return whether the winner was always there, and something else then happened. That may be the true cause."""
    replay = best_fits.replay
    event = replay.main_departure
    if not event or not _is_lasting(best_fits.fits[-1]) or event.start <= WINDOW_TICKS // 2:
        return False
    return replay.size_of(event) >= max(_EVENT_SIZE, (_EVENT_LEVEL - 1) * len(event))
