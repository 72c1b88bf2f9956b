"""The replay that a candidate cause has to improve on, and the ticks at which the robot departs from it."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from simgate.arrays import Bools, Floats
from simgate.diagnosis.findings import Departure
from simgate.diagnosis.observer import UNTRUSTED
from simgate.diagnosis.replay import Hypothesis, Readings, Replayer, Track
from simgate.diagnosis.tolerance import USUAL_LOSS, Tolerance, measure_noise, noise_bound

EVERYDAY_DELAY_S = 0.01
"""A healthy robot's commands may be this late, or half a control tick if that is less."""
_EVERYDAY_DELAYS = 5
_DEPARTING_LOSS = 2.2 * USUAL_LOSS
"""A tick whose mean loss is above this counts toward a departure."""
_DEPARTING_PART_LOSS = 6 * USUAL_LOSS
"""The same for one joint or one sensor."""
_LEAST_DEPARTURE = 4.0
"""How far a stretch of ticks must add up above those levels, in multiples of them."""
_SLIGHT_DEPARTURE = 7.0
CLEAR_DEPARTURE = 15.0
"""A healthy robot reaches the first now and then, when a foot lands oddly, and not the second."""
_TRIFLE_SHARE = 0.1
_RECENT_S = 2.0
_USUAL_LEVEL = 0.7
_LEAST_QUIET_TICKS = 25
_FAR_WORSE = 1.7
_ROUGHEST = 2.5
_SETTLING_S = 0.3
"""A replay that starts in mid-episode does not know the robot's height, and takes this long to find it."""
_SMOOTHED_TICKS = 5
_MOST_NAMED = 3
_DESCRIBED_TICKS = 40


class Baseline:
    """A replay of the whole log, with the errors that it should have if nothing else were wrong."""

    def __init__(self, replayer: Replayer, hypothesis: Hypothesis, like: "Baseline | None" = None) -> None:
        """Replay the hypothesis, with the noise that its own errors show. Its levels are on the scale of `like`."""
        self._like = like
        noise = measure_noise(replayer.run(hypothesis), replayer.channels)
        self.replayer = replayer
        self.hypothesis = replace(hypothesis, readings=replace(hypothesis.readings, noise=noise))
        self.track = replayer.run(self.hypothesis, keep_states=True)
        self.tolerance = Tolerance(replayer, self.track)
        settling_ticks = min(round(_SETTLING_S / replayer.spec.period_s), len(replayer.all_ticks) // 3)
        self.first_tick = 1 if replayer.log.is_whole else max(settling_ticks, 1)
        """The first tick whose errors mean something."""
        self.losses = self.tolerance.losses(self.track)
        self.losses[: self.first_tick] = USUAL_LOSS
        self.tick_losses = self.tolerance.tick_losses(self.track)
        self._unsteered: dict[str, Floats] = {}

    def gains(self, track: Track) -> Floats:
        """Return by how much each tick of another replay lowers the loss."""
        gains = self.tick_losses[track.ticks.start : track.ticks.stop] - self.tolerance.tick_losses(track)
        gains[: max(self.first_tick - track.ticks.start, 0)] = 0.0
        return gains

    @cached_property
    def part_losses(self) -> dict[str, Floats]:
        """The mean loss of each joint and each other sensor, at each tick."""
        return {
            name: self.losses[..., members].mean(axis=2).max(axis=1)
            for name, members in self.replayer.channels.parts().items()
        }

    @cached_property
    def levels(self) -> Floats:
        """How far each tick is from the model. Above 1, it counts toward a departure."""
        return self._raw_levels / (self._like or self).roughness

    @cached_property
    def roughness(self) -> float:
        """How many times worse than its twins the robot follows the model, before something far worse begins.

        It is 1 if nothing begins. A departure that lasts from the start cannot be told from a rough model.
        """
        log_levels = np.log(self._raw_levels[self.first_tick :])
        change = int(np.argmin(np.cumsum(log_levels - log_levels.mean())[:-1])) + 1
        before = float(self._raw_levels[self.first_tick :][:change].mean())
        after = float(self._raw_levels[self.first_tick :][change:].mean())
        if change < _LEAST_QUIET_TICKS or after < _FAR_WORSE * before or before > _ROUGHEST * _USUAL_LEVEL:
            return 1.0
        return max(before / _USUAL_LEVEL, 1.0)

    @cached_property
    def usual_level(self) -> float:
        """The level of this robot where it follows its model."""
        departure = self.main_departure
        before = self.levels[self.first_tick : departure.start if departure else None]
        return min(float(before.mean()), _USUAL_LEVEL) if len(before) >= _LEAST_QUIET_TICKS else _USUAL_LEVEL

    @cached_property
    def main_departure(self) -> range | None:
        """The first departure that is no trifle beside the largest. A slight one counts only near the log's end."""
        least_size = max(CLEAR_DEPARTURE, _TRIFLE_SHARE * max(map(self.size_of, self.departures), default=0.0))
        clear = [stretch for stretch in self.departures if self.size_of(stretch) >= least_size]
        if clear:
            return clear[0]
        recent_from = len(self.levels) - _RECENT_S / self.replayer.spec.period_s
        slight = [stretch for stretch in self.departures if stretch.stop > recent_from]
        return max(
            (stretch for stretch in slight if self.size_of(stretch) >= _SLIGHT_DEPARTURE),
            key=self.size_of,
            default=None,
        )

    def size_of(self, departure: range) -> float:
        """Return how far a stretch of ticks adds up above the level of 1."""
        return float((self.levels[departure.start : departure.stop] - 1).sum())

    @cached_property
    def _raw_levels(self) -> Floats:
        kernel = np.ones(_SMOOTHED_TICKS) / _SMOOTHED_TICKS
        worst_part = np.max([np.convolve(losses, kernel, "same") for losses in self.part_losses.values()], axis=0)
        return np.asarray(
            np.maximum(self.losses.mean(axis=(1, 2)) / _DEPARTING_LOSS, worst_part / _DEPARTING_PART_LOSS)
        )

    @cached_property
    def departures(self) -> list[range]:
        """The stretches of ticks in which the robot departs from this replay, in order."""
        stretches: list[range] = []
        excess = self.levels - 1
        while True:
            stretch = best_stretch(excess)
            if excess[stretch.start : stretch.stop].sum() < _LEAST_DEPARTURE:
                return sorted(stretches, key=lambda stretch: stretch.start)
            stretches.append(stretch)
            excess[stretch.start : stretch.stop] = -_LEAST_DEPARTURE * len(excess)

    def parts_by_loss(self, ticks: range) -> list[str]:
        """Return the joints and the other sensors, with the one that departs most in these ticks first."""
        losses = self.part_losses
        return sorted(losses, key=lambda name: -losses[name][ticks.start : ticks.stop].sum())

    def channels_by_loss(self, ticks: range) -> list[int]:
        """Return the channels, with the one that departs most in these ticks first."""
        return list(np.argsort(-self.losses[ticks.start : ticks.stop].sum(axis=(0, 1))).tolist())

    def describe(self, ticks: range) -> Departure:
        """Say when a stretch of ticks begins, and what departs in it."""
        channels = self.replayer.channels
        first_ticks = ticks[:_DESCRIBED_TICKS]  # Later on, a robot that is falling departs everywhere.
        worst_channels = self.channels_by_loss(first_ticks)[:_MOST_NAMED]
        losses = {name: self.part_losses[name][first_ticks].sum() for name in self.parts_by_loss(first_ticks)}
        worst_parts = [name for name, loss in losses.items() if loss >= max(losses.values()) / 2]
        joints = [name for name in worst_parts[:_MOST_NAMED] if name in channels.joints]
        time_s = round(max(ticks.start - 1, 0) * self.replayer.spec.period_s, 6)
        return Departure(time_s, tuple(map(channels.name, worst_channels)), tuple(joints))

    def expected_readings(self, signal: str) -> Floats:
        """Return what an observation should have read, by a replay that only the other observations steer."""
        if signal not in self._unsteered:
            members = self.replayer.channels.of_signal(signal)
            readings = self.hypothesis.readings
            distrust = np.zeros_like(readings.values)
            distrust[1:, members] = UNTRUSTED
            track = self.replayer.run(replace(self.hypothesis, readings=replace(readings, faulty_noise=distrust)))
            predicted = track.predicted[:, members]
            self._unsteered[signal] = np.where(np.isnan(predicted), readings.values[:, members], predicted)
        return self._unsteered[signal]


def rough_readings(replayer: Replayer) -> Readings:
    """Return the log as it is, with the most noise that it can have."""
    logged = replayer.logged
    return Readings(logged, noise_bound(logged, replayer.channels), is_valid=np.ones(logged.shape, bool))


def healthy_baseline(replayer: Replayer, is_valid: Bools, faulty_noise: Floats | None) -> Baseline:
    """Return the replay with no fault, and with the everyday delay that suits the log best."""
    readings = replace(rough_readings(replayer), is_valid=is_valid, faulty_noise=faulty_noise)
    return with_everyday_delay(Baseline(replayer, Hypothesis(replayer.delayed(0.0), readings)))


def with_everyday_delay(baseline: Baseline, like: Baseline | None = None) -> Baseline:
    """Return the baseline with the short delay of its commands that fits most ticks best."""
    replayer = baseline.replayer
    longest_s = min(EVERYDAY_DELAY_S, replayer.spec.period_s / 2)
    delays_s = np.linspace(0, longest_s, _EVERYDAY_DELAYS, endpoint=False)
    hypotheses = [replace(baseline.hypothesis, commands=replayer.delayed(delay_s)) for delay_s in delays_s]
    # The ticks at which the robot departs would choose whichever delay hides most of the fault.
    is_usual = baseline.levels <= max(np.quantile(baseline.levels, 0.3), 1.0)
    gains = [baseline.gains(replayer.run(hypothesis))[is_usual].sum() for hypothesis in hypotheses]
    return Baseline(replayer, hypotheses[np.argmax(gains)], like)


def best_stretch(values: Floats) -> range:
    """Return the run of values with the highest sum. It is empty if none is positive."""
    sums = np.concatenate([[0.0], np.cumsum(values)])
    stop = int(np.argmax(sums - np.minimum.accumulate(sums)))
    return range(int(np.argmin(sums[: stop + 1])), stop)
