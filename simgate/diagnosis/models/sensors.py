"""Faults of one observation. Each is undone in the log, and the healthy model then has to follow what is left.

The first guess comes from a replay that the observation does not steer, which says what it should have read.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from simgate.arrays import Floats
from simgate.diagnosis.baseline import Baseline
from simgate.diagnosis.models.base import FaultModel, Guess
from simgate.diagnosis.models.signal_faults import through_fault
from simgate.diagnosis.replay import Hypothesis, Readings, Track
from simgate.diagnosis.request import Candidate
from simgate.faults.sensing import AXIS

_MOST_REFINED_VALUES = 3
_NEGLIGIBLE_SHARE = 0.15
"""A value's error may be taken for zero if it is below this share of the largest."""
_ONE_AXIS_SHARE = 0.9
"""An error lies along one axis if this share of its length does."""
_FIRST_SPAN_TICKS = 40
_LAG_STEPS_PER_TICK = 4
_LEAST_NOISY_TICKS = 10
_MOST_CORRELATION = 0.3


class SensorModel(FaultModel):
    """A fault of one observation."""

    def __init__(self, candidate: Candidate, baseline: Baseline) -> None:
        super().__init__(candidate, baseline)
        self.members = self.replayer.channels.of_signal(candidate.target)
        self.readings = baseline.hypothesis.readings

    @property
    def errors(self) -> Floats:
        """What the observation read, less what it should have, (ticks, its channels)."""
        return np.asarray(
            self.readings.values[:, self.members] - self.baseline.expected_readings(self.candidate.target)
        )

    def with_readings(self, readings: Readings) -> Hypothesis:
        return replace(self.baseline.hypothesis, readings=readings)

    def without_errors(self, errors: Floats) -> Hypothesis:
        """Return the hypothesis that the observation was off by these errors, (ticks, its channels)."""
        values = self.readings.values.copy()
        values[:, self.members] -= errors
        return self.with_readings(replace(self.readings, values=values))


class BiasModel(SensorModel):
    """A constant error in any direction. Its values are the error of each channel, by the channel's position."""

    def growth(self, guess: Guess) -> Floats:
        """Return the factor on the error at each tick."""
        factors = np.zeros(len(self.readings.values))
        factors[guess.rows] = 1.0
        return factors

    def hypothesis(self, guess: Guess, ticks: range) -> Hypothesis:
        return self.without_errors(np.outer(self.growth(guess), self._direction(guess)))

    def _direction(self, guess: Guess) -> Floats:
        scale = guess.values.get("scale", 1.0)
        return np.array([scale * guess.values[str(position)] for position in range(len(self.members))])

    def largest_error(self, guess: Guess) -> tuple[int, float]:
        """Return the channel that is off most, and by how much."""
        errors = self._direction(guess)
        position = int(np.abs(errors).argmax())
        return int(self.members[position]), float(errors[position])

    def onsets_to_try(self, onset: int) -> list[int]:
        """Return the onsets for which to work out the error."""
        return [onset + 1 if onset else 0]

    def first_guesses(self, onset: int) -> Iterator[Guess]:
        for first_tick in self.onsets_to_try(onset):
            for span_ticks in (_FIRST_SPAN_TICKS, len(self.errors)):
                growth = self.growth(Guess({}, first_tick, max(onset, first_tick) + span_ticks))
                error = growth @ self.errors / (growth @ growth + 1e-12)
                largest = np.abs(error).max()
                for kept in (error, np.where(np.abs(error) > _NEGLIGIBLE_SHARE * largest, error, 0.0)):
                    values = {str(position): float(value) for position, value in enumerate(kept)}
                    yield Guess(values | {"scale": 1.0}, first_tick)

    def smooth_keys(self, guess: Guess) -> list[str]:
        keys = [str(position) for position in range(len(self.members))]
        if len(keys) <= _MOST_REFINED_VALUES:
            return keys
        nonzero_keys = [key for key in keys if guess.values[key]]
        return nonzero_keys if 0 < len(nonzero_keys) <= _MOST_REFINED_VALUES else ["scale"]

    def limits(self, key: str) -> tuple[float, float]:
        _, longest = super().limits(self.strength_key)
        return -longest, longest

    def unit_step(self, key: str, guess: Guess) -> float:
        return 1.0 if key == "scale" else max(float(np.linalg.norm(self._direction(guess))), 1e-9)

    def scenario_values(self, guess: Guess, hypothesis: Hypothesis) -> Mapping[str, float]:
        direction = self._direction(guess)
        length = float(np.linalg.norm(direction))
        largest = int(np.abs(direction).argmax())
        if abs(direction[largest]) < _ONE_AXIS_SHARE * length:
            return {self.strength_key: length}
        axis = self.replayer.channels.indices[self.members[largest]]
        return {self.strength_key: length, AXIS: float(axis), "sign": math.copysign(1.0, direction[largest])}


class DriftModel(BiasModel):
    """An error that grows steadily. It shows only some time after it has begun."""

    def growth(self, guess: Guess) -> Floats:
        elapsed_s = (np.arange(len(self.readings.values)) - guess.onset) * self.spec.period_s
        return np.asarray(super().growth(guess) * elapsed_s)

    def onsets_to_try(self, onset: int) -> list[int]:
        def explained(first_tick: int) -> float:
            growth = self.growth(Guess({}, first_tick))
            return float(np.sum((growth @ self.errors) ** 2) / (growth @ growth + 1e-12))

        return sorted({onset, max(range(onset + 1), key=explained)})


class LateSensorModel(SensorModel):
    """A late observation. The log has its later rows too, so they are moved back to the ticks that they measured."""

    def hypothesis(self, guess: Guess, ticks: range) -> Hypothesis:
        fraction, whole = math.modf(round(guess.values["seconds"] / self.spec.period_s, 6))
        readings = self.readings
        late_ticks = np.array(self.replayer.all_ticks[guess.rows], np.intp)
        logged_at = late_ticks + int(whole)
        is_logged = logged_at < (guess.end or len(readings.values))
        measured = np.ix_(late_ticks, self.members)
        logged = np.ix_(np.minimum(logged_at, len(readings.values) - 1), self.members)

        values = readings.values.copy()
        is_valid = readings.is_valid.copy()
        lag_share = np.zeros_like(values)
        values[measured] = readings.values[logged]
        is_valid[measured] = readings.is_valid[logged] & is_logged[:, None]
        lag_share[measured] = fraction
        return self.with_readings(
            replace(readings, values=values, is_valid=is_valid, lag_share=lag_share if fraction else None)
        )

    def first_guesses(self, onset: int) -> Iterator[Guess]:
        """Yield the delays, in whole ticks, at which the log is nearest to what it should have read."""
        expected = self.baseline.expected_readings(self.candidate.target)
        logged = self.readings.values[:, self.members]
        ticks = np.arange(onset, len(logged))

        def distance(delay_ticks: int) -> float:
            return float(np.abs(logged[ticks] - expected[np.maximum(ticks - delay_ticks, 0)]).mean())

        longest_ticks = 3 * math.ceil(self.ranges["seconds"][1] / self.spec.period_s)
        for delay_ticks in sorted(range(1, longest_ticks + 1), key=distance)[:2]:
            yield Guess({"seconds": delay_ticks * self.spec.period_s}, onset + 1 if onset else 0)

    def smooth_keys(self, guess: Guess) -> list[str]:
        return []

    def neighbours(self, guess: Guess, stride: int) -> Iterator[Guess]:
        for direction in (-1, 1):
            delay_s = guess.values["seconds"] + direction * stride * self.spec.period_s / _LAG_STEPS_PER_TICK
            yield guess.with_values({"seconds": float(np.clip(delay_s, *self.limits("seconds")))})


class NoiseModel(SensorModel):
    """White noise on each value of an observation. The replay then trusts it less, and pays for the wider spread."""

    def hypothesis(self, guess: Guess, ticks: range) -> Hypothesis:
        noise = np.zeros_like(self.readings.values)
        noise[guess.rows, self.members] = guess.values[self.strength_key]
        return self.with_readings(replace(self.readings, faulty_noise=noise))

    def first_guesses(self, onset: int) -> Iterator[Guess]:
        """Yield the noise that the observation's roughness allows. The median channel leaves out a fault of a few."""
        first_tick = min(onset + 1, len(self.readings.values) - _LEAST_NOISY_TICKS)
        roughness = np.diff(self.readings.values[first_tick:, self.members], 3, axis=0).std(axis=0) / math.sqrt(20)
        yield Guess({self.strength_key: max(float(np.median(roughness)), 1e-12)}, first_tick if onset else 0)

    def is_borne_out(self, guess: Guess, track: Track) -> bool:
        """Return whether the errors are white. To distrust a sensor hides any fault of it."""
        errors = np.nan_to_num(track.errors[max(guess.onset - track.ticks.start, 0) :, self.members])
        return bool(np.sum(errors[1:] * errors[:-1]) < _MOST_CORRELATION * np.sum(errors**2))

    @property
    def usual_level(self) -> float:
        """The noise that the baseline takes for the sensor's own."""
        return float(np.median(self.readings.noise[self.members]))

    @property
    def is_drowned(self) -> bool:
        """Whether that noise is more than any of the observation's values truly varies."""
        return bool(self.readings.values[:, self.members].var(axis=0).max() < 2 * self.usual_level**2)

    def smooth_keys(self, guess: Guess) -> list[str]:
        return []


class ChangedReadingsModel(SensorModel):
    """A fault whose own class computes what it does to an observation, such as a plug-in."""

    def hypothesis(self, guess: Guess, ticks: range) -> Hypothesis:
        indices = self.replayer.channels.indices[self.members]
        truth = self.replayer.log.observations[self.candidate.target].copy()
        truth[:, indices] = self.baseline.expected_readings(self.candidate.target)
        errors = through_fault(self.candidate, guess, truth, self.spec) - truth
        return self.without_errors(errors[:, indices])
