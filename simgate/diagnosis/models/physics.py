"""Faults of the robot's body and of the ground. The engine applies them, just as it does in an episode."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from simgate.arrays import Floats
from simgate.diagnosis.baseline import Baseline
from simgate.diagnosis.models.base import STRIDES, FaultModel, Guess
from simgate.diagnosis.models.sensors import BiasModel, DriftModel
from simgate.diagnosis.replay import Hypothesis, Track
from simgate.diagnosis.request import Candidate
from simgate.faults.base import Draw, FaultDraw
from simgate.faults.catalogue import apply_physical
from simgate.faults.scene_setup import Setup

HEADING = "heading_rad"
_HEADINGS = 6
_SEEDS = 400
_TIME_CONSTANTS_S = (0.4, 1.2, 3.0)
_EDGE_STEP_M = 0.02
_EDGE_OFFSETS_M = (-0.25, -0.1, 0.05, 0.2, 0.35)
"""Where the edge of a patch or a step is tried, ahead of where the robot was when it departed from its model."""
_STAIR_OFFSETS_M = (0.02, 0.09, 0.16, 0.23, 0.3, 0.37)
_STAIR_SEVERITIES = (0.1, 0.3, 0.5, 0.7, 0.9)
_USUAL_TREAD_M = 0.3
_BEYOND_THE_PATH_M = 1.0
_PATCH_LENGTHS_M = (0.3, 0.6, 1.0, 1.5, 2.0)


class PhysicalModel(FaultModel):
    """A fault that the engine applies, or a parameter of the task. A plug-in is fitted like a built-in fault."""

    def __init__(self, candidate: Candidate, baseline: Baseline) -> None:
        super().__init__(candidate, baseline)
        fault = self.spec.faults[candidate.fault]
        self.has_timing = not fault.sets_start
        self._fits_heading = HEADING in fault.quantities and HEADING not in self.ranges

    def hypothesis(self, guess: Guess, ticks: range) -> Hypothesis:
        healthy = self.baseline.hypothesis
        fault = self.as_draw(guess, self.scenario_values(guess, healthy))
        return replace(healthy, faults=(*healthy.faults, fault), seed=guess.variant)

    def first_guesses(self, onset: int) -> Iterator[Guess]:
        guesses = list(super().first_guesses(onset if self.has_timing else 0))
        if not self._fits_heading:
            yield from guesses
            return
        # A slope is listed once for each sign, so half of the headings reach all of its directions.
        turn_rad = math.pi if self.limits(self.strength_key)[0] < 0 else 2 * math.pi
        for heading_rad in np.linspace(0, turn_rad, round(_HEADINGS * turn_rad / (2 * math.pi)), endpoint=False):
            for guess in guesses:
                yield guess.with_values({HEADING: float(heading_rad)})

    def guesses_like(self, other: FaultModel, guess: Guess) -> Iterator[Guess]:
        if other.candidate.fault == self.candidate.fault and other.candidate.target != self.candidate.target:
            yield guess
        if isinstance(other, PatchModel) and self.candidate.fault == "friction":
            onset = int(np.argmax(other.path_m[:, 0] >= guess.values["edge_m"] + _EDGE_OFFSETS_M[0]))
            yield Guess({self.strength_key: guess.values[other.strength_key]}, onset)

    def smooth_keys(self, guess: Guess) -> list[str]:
        keys = super().smooth_keys(guess)
        return [*keys, HEADING] if self._fits_heading else keys

    def limits(self, key: str) -> tuple[float, float]:
        return (-4 * math.pi, 4 * math.pi) if key == HEADING else super().limits(key)

    def scenario_values(self, guess: Guess, hypothesis: Hypothesis) -> Mapping[str, float]:
        if not self._fits_heading:
            return guess.values
        return {**guess.values, HEADING: math.remainder(guess.values[HEADING], 2 * math.pi)}


class EncoderModel(PhysicalModel):
    """A fault that parts an encoder from its link. An observed pose may come from the encoders, or from a camera."""

    def hypothesis(self, guess: Guess, ticks: range) -> Hypothesis:
        return replace(super().hypothesis(guess, ticks), seed=0, sees_true_poses=bool(guess.variant))

    def first_guesses(self, onset: int) -> Iterator[Guess]:
        for guess in super().first_guesses(onset):
            yield guess
            if self.replayer.channels.sees_links:
                yield replace(guess, variant=1)


class OffsetModel(EncoderModel):
    """An encoder's offset, which much resembles a bias on that one reading."""

    def first_guesses(self, onset: int) -> Iterator[Guess]:
        """Yield one beyond the plausible range too, since a small offset does not help against a large one."""
        yield from super().first_guesses(onset)
        large_rad = 2.5 * self.candidate.strength_at(1.0)
        yield Guess({self.strength_key: large_rad}, onset, variant=int(self.replayer.channels.sees_links))

    def guesses_like(self, other: FaultModel, guess: Guess) -> Iterator[Guess]:
        yield from super().guesses_like(other, guess)
        if not isinstance(other, BiasModel) or isinstance(other, DriftModel):
            return
        channel, error = other.largest_error(guess)
        if self.replayer.channels.joints[channel] == self.candidate.target:
            offset_rad = error * self.replayer.radians_per_unit(channel)
            for variant in range(1 + self.replayer.channels.sees_links):
                yield Guess({self.strength_key: offset_rad}, max(guess.onset - 1, 0), guess.end, variant)


class FadeModel(PhysicalModel):
    """A limit on torque that sinks with time. It begins well before it first holds a joint back."""

    may_begin_unnoticed = False

    def guesses_like(self, other: FaultModel, guess: Guess) -> Iterator[Guess]:
        yield from super().guesses_like(other, guess)
        if other.candidate.fault != "actuator_saturation" or other.candidate.target != self.candidate.target:
            return
        departure = self.baseline.main_departure
        first_held_back = max(guess.onset, departure.start if departure else 0)
        share = guess.values[other.strength_key]
        for time_constant_s in _TIME_CONSTANTS_S:
            for final_share in (0.5 * share, 0.85 * share):
                # It begins so early that it has sunk to the other's limit soon after the departure.
                sinking_s = 0.8 * time_constant_s * math.log((1 - final_share) / (share - final_share))
                onset = max(first_held_back - round(sinking_s / self.spec.period_s), 0)
                yield Guess({"effort_share": final_share, "time_constant_s": time_constant_s}, onset)


class MassCentreModel(PhysicalModel):
    """A shifted centre of mass. An episode draws its direction, so a heading is tried as the nearest seed."""

    def __init__(self, candidate: Candidate, baseline: Baseline) -> None:
        super().__init__(candidate, baseline)
        self._fits_heading = True

    def hypothesis(self, guess: Guess, ticks: range) -> Hypothesis:
        seed = int(np.cos(self._headings_by_seed - guess.values[HEADING]).argmax())
        return replace(super().hypothesis(guess, ticks), seed=seed)

    def scenario_values(self, guess: Guess, hypothesis: Hypothesis) -> Mapping[str, float]:
        return {self.strength_key: guess.values[self.strength_key]}

    @cached_property
    def _headings_by_seed(self) -> Floats:
        target = self.candidate.target
        fault = FaultDraw(self.candidate.fault, target, {self.strength_key: 1.0})
        setups = [apply_physical(Setup(halves={target: np.ones(3)}), Draw(seed, (fault,))) for seed in range(_SEEDS)]
        shifts = np.array([setup.mass_centre[target] for setup in setups])
        return np.asarray(np.arctan2(shifts[:, 1], shifts[:, 0]))


class PlacedModel(PhysicalModel):
    """A piece of ground that the robot walks onto. Where it begins is fitted in place of an onset."""

    def __init__(self, candidate: Candidate, baseline: Baseline) -> None:
        super().__init__(candidate, baseline)
        self._fits_heading = False
        self.ranges = {self.strength_key: self.ranges[self.strength_key]}
        self.path_m: Floats = self.replayer.path_m(baseline.track)
        """(ticks, 2): where the robot was, as the replay reckons it."""

    def first_guesses(self, onset: int) -> Iterator[Guess]:
        x_m = self.path_m[min(onset, len(self.path_m) - 1), 0]
        for guess in super().first_guesses(onset):
            for offset_m in _EDGE_OFFSETS_M:
                yield guess.with_values({"edge_m": float(x_m + offset_m)})

    def neighbours(self, guess: Guess, stride: int) -> Iterator[Guess]:
        for direction in (-1, 1):
            yield guess.with_values({"edge_m": guess.values["edge_m"] + direction * stride * _EDGE_STEP_M})


class PatchModel(PlacedModel):
    """A patch of friction. It reaches past the end of the robot's path, and under both its sides or only one."""

    def neighbours(self, guess: Guess, stride: int) -> Iterator[Guess]:
        yield from super().neighbours(guess, stride)
        if "length_m" in guess.values:
            for direction in (-1, 1):
                length_m = guess.values["length_m"] + direction * stride * _EDGE_STEP_M
                yield guess.with_values({"length_m": max(length_m, _EDGE_STEP_M)})
        if stride == STRIDES[0]:
            yield from (replace(guess, variant=side) for side in (-1, 0, 1) if side != guess.variant)
            walked_m = self.path_m[:, 0].max() - guess.values["edge_m"]
            yield from (
                guess.with_values({"length_m": length_m}) for length_m in _PATCH_LENGTHS_M if length_m < walked_m
            )

    def guesses_like(self, other: FaultModel, guess: Guess) -> Iterator[Guess]:
        if other.candidate.fault != "friction":
            return
        x_m = self.path_m[:, 0]
        for offset_m in _EDGE_OFFSETS_M:
            edge_m = float(x_m[min(guess.onset, len(x_m) - 1)] + offset_m)
            values = {self.strength_key: guess.values[other.strength_key], "edge_m": edge_m}
            yield Guess(values)
            if guess.end is not None:  # The last foot left the patch as far behind the robot as the first was ahead.
                yield Guess(
                    values | {"length_m": max(float(x_m[min(guess.end, len(x_m) - 1)]) - offset_m - edge_m, 0.1)}
                )

    def is_borne_out(self, guess: Guess, track: Track) -> bool:
        """Return whether the robot was ever off the patch. If not, it is the whole floor that was slippery."""
        return bool(guess.variant or "length_m" in guess.values or guess.values["edge_m"] > self.path_m[0, 0])

    def hypothesis(self, guess: Guess, ticks: range) -> Hypothesis:
        return replace(super().hypothesis(guess, ticks), seed=0)

    def scenario_values(self, guess: Guess, hypothesis: Hypothesis) -> Mapping[str, float]:
        edge_m = guess.values["edge_m"]
        x_m, y_m = self.path_m.T
        length_m = guess.values.get("length_m", max(x_m.max() - edge_m, 0.0) + _BEYOND_THE_PATH_M)
        width_m = 2 * (np.abs(y_m).max() + 2 * _BEYOND_THE_PATH_M)
        y_at_edge_m = y_m[np.abs(x_m - edge_m).argmin()]
        return {
            self.strength_key: guess.values[self.strength_key],
            "x_m": float(edge_m + length_m / 2),
            "y_m": float(y_at_edge_m + guess.variant * width_m / 2) if guess.variant else 0.0,
            "length_m": float(length_m),
            "width_m": float(width_m),
        }


class StairsModel(PlacedModel):
    """A flight of stairs straight ahead. A foot is either on a step or against it, so the first guesses are many."""

    def first_guesses(self, onset: int) -> Iterator[Guess]:
        x_m = self.path_m[min(onset, len(self.path_m) - 1), 0]
        for severity in _STAIR_SEVERITIES:
            for offset_m in _STAIR_OFFSETS_M:
                values = {"edge_m": float(x_m + offset_m), "tread_m": _USUAL_TREAD_M}
                yield Guess({self.strength_key: self.candidate.strength_at(severity), **values})

    def neighbours(self, guess: Guess, stride: int) -> Iterator[Guess]:
        for direction in (-1, 1):
            step_m = direction * stride * _EDGE_STEP_M / 2
            yield guess.with_values({"edge_m": guess.values["edge_m"] + step_m})
            yield guess.with_values({"tread_m": max(guess.values["tread_m"] + step_m, self.limits("tread_m")[0])})

    def scenario_values(self, guess: Guess, hypothesis: Hypothesis) -> Mapping[str, float]:
        values = {key: value for key, value in guess.values.items() if key != "edge_m"}
        return values | {"start_m": max(guess.values["edge_m"], 0.0)}
