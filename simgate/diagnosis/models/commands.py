"""Faults between the policy and the servos. The log has what was sent, and the replay works out what arrived."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from simgate.arrays import Floats
from simgate.diagnosis.baseline import Baseline
from simgate.diagnosis.models.base import FaultModel, Guess
from simgate.diagnosis.models.signal_faults import through_fault
from simgate.diagnosis.replay import Commands, Hypothesis, Track
from simgate.diagnosis.request import Candidate

_MOST_DELAYS_TRIED = 16
_BLENDED = 1
"""The variant in which a tick gets the mean of two actions, as in simgate's episodes, and not each in its turn."""
_LEAST_LATE_SHARE = 0.25
_SURPRISE_WEIGHT = 3.0
"""A tick's errors are not independent, so its loss overstates the evidence by about this factor."""


def _from_onset(healthy: Commands, faulty: Commands, guess: Guess) -> Commands:
    actions = healthy.actions.copy()
    arrival_steps = healthy.arrival_steps.copy()
    actions[guess.rows] = faulty.actions[guess.rows]
    arrival_steps[guess.rows] = faulty.arrival_steps[guess.rows]
    return Commands(actions, arrival_steps)


class ChangedActionsModel(FaultModel):
    """A fault that changes the actions in a way that its own class can compute, such as a plug-in."""

    def hypothesis(self, guess: Guess, ticks: range) -> Hypothesis:
        healthy = self.baseline.hypothesis
        actions = through_fault(self.candidate, guess, healthy.commands.actions, self.spec)
        return replace(healthy, commands=Commands(actions, healthy.commands.arrival_steps))


class DelayModel(ChangedActionsModel):
    """A constant delay of the commands, to the nearest physics step."""

    def hypothesis(self, guess: Guess, ticks: range) -> Hypothesis:
        healthy = self.baseline.hypothesis
        if guess.variant == _BLENDED:
            return super().hypothesis(guess, ticks)
        delayed = self.replayer.delayed(guess.values["seconds"])
        return replace(healthy, commands=_from_onset(healthy.commands, delayed, guess))

    def first_guesses(self, onset: int) -> Iterator[Guess]:
        low_s, high_s = self.ranges["seconds"]
        count = min(math.floor((high_s - low_s) / (self.spec.period_s / 2)) + 1, _MOST_DELAYS_TRIED)
        for delay_s in np.linspace(low_s, high_s, count):
            yield Guess({"seconds": float(delay_s)}, onset)

    def smooth_keys(self, guess: Guess) -> list[str]:
        return []

    def neighbours(self, guess: Guess, stride: int) -> Iterator[Guess]:
        step_s = self.spec.period_s / min(self.replayer.stepper.steps_per_tick, 10)
        for direction in (-1, 1):
            delay_s = guess.values["seconds"] + direction * stride * step_s
            yield guess.with_values({"seconds": float(np.clip(delay_s, *self.limits("seconds")))})
        yield replace(guess, variant=_BLENDED - guess.variant)


@dataclass(frozen=True)
class _Arrival:
    """One thing that may have reached the robot in a tick."""

    age_ticks: float | None
    """How many ticks before this one it was sent. A fraction blends two actions. None repeats the last that came."""
    step: int


class _RandomArrivalsModel(FaultModel):
    """A fault that decides anew at each tick what arrives.

    No seed would give the fleet's draws. So each tick is simulated once for each thing that may have arrived, and the
    one that predicts the next readings best is kept. Each such choice costs its improbability.
    """

    may_begin_unnoticed = False

    def __init__(self, candidate: Candidate, baseline: Baseline) -> None:
        super().__init__(candidate, baseline)
        self.usual = _Arrival(0, int(baseline.hypothesis.commands.arrival_steps[0]))
        self.lost = _Arrival(None, self.replayer.stepper.steps_per_tick)
        self.chosen: dict[int, _Arrival] = {}
        """By tick. A tick is inferred once, whichever onset is tried."""
        self._actions = baseline.hypothesis.commands.actions.copy()

    def unusual_arrivals(self) -> Sequence[_Arrival]:
        """Return what else may arrive in a tick."""
        raise NotImplementedError

    def first_guesses(self, onset: int) -> Iterator[Guess]:
        yield Guess({}, onset)

    def smooth_keys(self, guess: Guess) -> list[str]:
        return []

    def hypothesis(self, guess: Guess, ticks: range) -> Hypothesis:
        healthy = self.baseline.hypothesis
        first = max(ticks.start - 1, guess.onset)
        if any(tick not in self.chosen for tick in range(first, ticks.stop - 1)):
            with suppress(Exception):  # The replay of what was inferred so far breaks off there too, and says why.
                self._infer(range(max(ticks.start, 1), ticks.stop))
        arrival_steps = healthy.commands.arrival_steps.copy()
        arrival_steps[list(self.chosen)] = [arrival.step for arrival in self.chosen.values()]
        surprise = np.zeros(len(arrival_steps))
        surprise[guess.rows] = _SURPRISE_WEIGHT * math.log(1 + len(self.unusual_arrivals()))
        commands = _from_onset(healthy.commands, Commands(self._actions, arrival_steps), guess)
        return replace(healthy, commands=commands, surprise=surprise)

    def _infer(self, ticks: range) -> None:
        baseline = self.baseline
        replay = self.replayer.start(baseline.hypothesis, ticks, baseline.track)
        arrivals = [self.usual, *self.unusual_arrivals()]
        for tick in ticks:
            replay.write_faults(tick - 1)
            before = replay.episode.save()
            losses = []
            for arrival in arrivals:
                replay.episode.restore(before)
                replay.episode.run_tick(self._action_of(arrival, tick - 1), arrival.step)
                losses.append(baseline.tolerance.loss_at(tick, baseline.hypothesis.readings, replay.predict(tick)))
            losses[0] -= _SURPRISE_WEIGHT * math.log(len(arrivals))
            best = arrivals[int(np.argmin(np.nan_to_num(losses, nan=np.inf)))]
            self.chosen[tick - 1] = best
            self._actions[tick - 1] = self._action_of(best, tick - 1)
            replay.episode.restore(before)
            replay.episode.run_tick(self._actions[tick - 1], best.step)
            replay.correct(tick, replay.predict(tick))
            self.replayer.show_life()

    def _action_of(self, arrival: _Arrival, tick: int) -> Floats:
        if arrival.age_ticks is None:
            return np.asarray(self._actions[max(tick - 1, 0)])
        sent = self.replayer.sent
        fraction, whole_ticks = math.modf(arrival.age_ticks)
        newer = sent[max(tick - int(whole_ticks), 0)]
        older = sent[max(tick - int(whole_ticks) - 1, 0)]
        return np.asarray(newer + fraction * (older - newer))

    def arrivals_in(self, guess: Guess) -> list[_Arrival]:
        """Return what was inferred for the ticks at which the fault is in force."""
        return [self.chosen[tick] for tick in self.replayer.all_ticks[guess.rows] if tick in self.chosen]


class LostCommandsModel(_RandomArrivalsModel):
    """At each tick the command arrives, or else the robot goes on with the last."""

    def unusual_arrivals(self) -> Sequence[_Arrival]:
        if self.spec.actions.mode == "absolute":
            return [self.lost]
        return [self.lost, _Arrival(None, self.usual.step)]  # To repeat a relative command moves the robot on.

    def guesses_like(self, other: FaultModel, guess: Guess) -> Iterator[Guess]:
        """Yield jitter's onset, since jitter can imitate lost commands."""
        if isinstance(other, JitterModel):
            yield Guess({}, guess.onset)

    def scenario_values(self, guess: Guess, hypothesis: Hypothesis) -> Mapping[str, float]:
        is_lost = np.array([arrival.age_ticks is None for arrival in self.arrivals_in(guess)] or [False])
        gaps = max(np.count_nonzero(np.diff(is_lost, prepend=False) & is_lost), 1)
        share = float(is_lost.mean())
        return {"seconds": span_of_gaps_s(is_lost.sum() / gaps, share, self.spec.period_s), "share": share}


def span_of_gaps_s(mean_gap_ticks: float, share: float, period_s: float) -> float:
    """Return the `seconds` of a dropout whose gaps have this mean length. Spans are lost by chance, and so merge."""
    return max(round(mean_gap_ticks * (1 - share)), 1) * period_s


class DrawnJitterModel(ChangedActionsModel):
    """Jitter with draws of its own. Where a log cannot tell one tick's delay from the next, any draws fit it."""


class JitterModel(_RandomArrivalsModel):
    """At each tick some recent command arrives, early in the tick or halfway through it, or none does."""

    def unusual_arrivals(self) -> Sequence[_Arrival]:
        longest_ticks = min(math.ceil(self.ranges["seconds"][1] / self.spec.period_s), _MOST_DELAYS_TRIED // 2)
        halfway = self.replayer.stepper.steps_per_tick // 2
        arrivals = [self.lost]
        for age_ticks in range(longest_ticks):
            arrivals.append(_Arrival(age_ticks + 1, self.usual.step))
            arrivals.append(_Arrival(age_ticks + 0.5, self.usual.step))
            arrivals.append(_Arrival(age_ticks, halfway))
        return arrivals

    def is_borne_out(self, guess: Guess, track: Track) -> bool:
        """Return whether commands often came late. If nearly all came on time or never, they were lost."""
        is_late = [arrival not in (self.usual, self.lost) for arrival in self.arrivals_in(guess)]
        return sum(is_late) >= _LEAST_LATE_SHARE * len(is_late)

    def scenario_values(self, guess: Guess, hypothesis: Hypothesis) -> Mapping[str, float]:
        steps_per_tick = self.replayer.stepper.steps_per_tick
        ages_ticks = [0.0]
        for arrival in self.arrivals_in(guess):
            is_lost = arrival.age_ticks is None
            ages_ticks.append(
                ages_ticks[-1] + 1 if is_lost else (arrival.age_ticks or 0) + arrival.step / steps_per_tick
            )
        # A delay that is uniform from zero has half of its longest as its mean.
        return {"seconds": float(min(2 * np.mean(ages_ticks) * self.spec.period_s, self.limits("seconds")[1]))}
