"""What the fitter needs to know of a candidate cause."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from simgate.diagnosis.baseline import Baseline
from simgate.diagnosis.replay import Hypothesis, Track
from simgate.diagnosis.request import Candidate, value_between
from simgate.faults.base import DURATION, ONSET, TIMING_QUANTITIES, FaultDraw

FIRST_SEVERITIES = (0.25, 0.6, 0.95)
"""Where in its plausible range a fault's strength is tried first."""
STRIDES = (4, 2, 1)
"""The steps by which a timing, or another value that is not smooth, is moved in turn."""
_WIDER_LIMITS = {
    ("joint_offset", "offset_rad"): (-1.5, 1.5),
    ("friction", "coefficient"): (0.01, 2.0),
    ("centre_of_mass", "share"): (0.0, 3.0),
}
"""A robot can be worse off than a scenario may say. A fit that stopped there would lose to a wrong fault."""


@dataclass(frozen=True)
class Guess:
    """Values for a fault, and the ticks for which it is in force."""

    values: Mapping[str, float]
    onset: int = 0
    end: int | None = None
    """The first tick after it, or None if it lasts to the end of the log."""
    variant: int = 0
    """Which of its model's alternatives it is, such as a seed."""

    def with_values(self, values: Mapping[str, float]) -> "Guess":
        """Return the guess with some of its values replaced."""
        return replace(self, values={**self.values, **values})

    @property
    def rows(self) -> slice:
        """The ticks for which it is in force."""
        return slice(self.onset, self.end)


class FaultModel(ABC):
    """A candidate cause, as a family of hypotheses that add it to a baseline."""

    has_timing = True
    """Whether the fitter should look for its onset and its end."""
    may_begin_unnoticed = True
    """Whether it could have been in force long before the robot departed from its model."""

    def __init__(self, candidate: Candidate, baseline: Baseline) -> None:
        self.candidate = candidate
        self.baseline = baseline
        self.replayer = baseline.replayer
        self.spec = baseline.replayer.spec
        self.ranges = {key: ends for key, ends in candidate.ranges.items() if key not in TIMING_QUANTITIES}
        """The plausible range of each quantity but the timing, with the strength first."""
        self.strength_key = next(iter(self.ranges), "")

    @abstractmethod
    def hypothesis(self, guess: Guess, ticks: range) -> Hypothesis:
        """Return the baseline's hypothesis with this fault added. It need only be right for these ticks."""

    def first_guesses(self, onset: int) -> Iterator[Guess]:
        """Yield the guesses to try first, for a robot that departs from its model just after this tick."""
        middles = {key: value_between(low, high, 0.5) for key, (low, high) in self.ranges.items()}
        if not self.ranges:
            yield Guess({}, onset)
            return
        for severity in FIRST_SEVERITIES:
            yield Guess(middles | {self.strength_key: self.candidate.strength_at(severity)}, onset)

    def guesses_like(self, other: "FaultModel", guess: Guess) -> Iterator[Guess]:
        """Yield the guesses that would act much as another model's guess does."""
        return iter(())

    def usual_durations(self) -> list[int]:
        """Return a few lengths in ticks, if the fault is one that usually ends."""
        if DURATION not in self.candidate.ranges:
            return []
        low_s, high_s = self.candidate.ranges[DURATION]
        return [max(round(value_between(low_s, high_s, share) / self.spec.period_s), 1) for share in (0, 0.5, 0.8, 1)]

    def smooth_keys(self, guess: Guess) -> list[str]:
        """Return the values that least squares can refine."""
        return [key for key, (low, high) in self.ranges.items() if low < high]

    def neighbours(self, guess: Guess, stride: int) -> Iterator[Guess]:
        """Yield the guesses that lie some steps away, in what least squares cannot refine, but for the timing."""
        return iter(())

    def is_borne_out(self, guess: Guess, track: Track) -> bool:
        """Return whether a replay that fits does so as this fault would, and not by imitating another."""
        return True

    def limits(self, key: str) -> tuple[float, float]:
        """Return the lowest and the highest value that a quantity can have."""
        if (self.candidate.fault, key) in _WIDER_LIMITS:
            return _WIDER_LIMITS[self.candidate.fault, key]
        quantity = self.spec.quantity(self.candidate.fault, key, self.candidate.target)
        return quantity.low, quantity.high

    def is_on_log_scale(self, key: str) -> bool:
        """Return whether a quantity is refined by factors, and not by differences."""
        return key in self.ranges and self.ranges[key][0] > 0

    def unit_step(self, key: str, guess: Guess) -> float:
        """Return a large change of a quantity that is not on a log scale."""
        low, high = self.ranges.get(key, (0.0, 1.0))
        return high - low

    def scenario_values(self, guess: Guess, hypothesis: Hypothesis) -> Mapping[str, float]:
        """Return the fault's values as a scenario takes them, without the timing."""
        return guess.values

    def as_draw(self, guess: Guess, values: Mapping[str, float]) -> FaultDraw:
        """Return the fault with these values and the guess's timing."""
        timing = {}
        if guess.onset:
            timing[ONSET] = round(guess.onset * self.spec.period_s, 6)
        if guess.end is not None:
            timing[DURATION] = round((guess.end - guess.onset) * self.spec.period_s, 6)
        return FaultDraw(self.candidate.fault, self.candidate.target, {**values, **timing})
