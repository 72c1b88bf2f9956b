"""Causes that are none of the faults. If one of them follows a log clearly better, the best fault only imitates it.

They are general on purpose. Each stands for many things that can be wrong with a robot, and none can be a scenario.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from simgate.arrays import Floats, Ints
from simgate.diagnosis.baseline import Baseline
from simgate.diagnosis.models.base import FaultModel, Guess
from simgate.diagnosis.models.sensors import SensorModel
from simgate.diagnosis.replay import Hypothesis, JointForce
from simgate.diagnosis.request import Candidate

_DAMPING_RATES_PER_S = (10.0, 60.0, 400.0)
_SPRING_RATES_RAD_S = (5.0, 15.0, 50.0)
_ACCELERATIONS_RAD_S2 = (-150.0, -15.0, 15.0, 150.0)
"""The first guesses at a force on a joint, for each unit of its inertia."""
_MOST_MIXED_CHANNELS = 3


class UnlistedModel(FaultModel):
    """A cause that no scenario can state."""

    @abstractmethod
    def describe(self, guess: Guess) -> str:
        """Say what a guess supposes, as the subject of a sentence."""

    def limits(self, key: str) -> tuple[float, float]:
        return -math.inf, math.inf


class JointForceModel(UnlistedModel):
    """A steady force, a spring or a damper on one joint, as from a cable, a jam or thick grease.

    A guess has the spring and the steady force, or else the damper.
    """

    def __init__(self, joint: str, baseline: Baseline) -> None:
        super().__init__(Candidate(f"a force on {joint}", "", joint, {}, higher_is_harsher=True), baseline)
        self._joint = self.replayer.model.joint(joint)
        self._inertia = 1 / float(self.replayer.model.dof_invweight0[self._joint.dofadr[0]])

    def first_guesses(self, onset: int) -> Iterator[Guess]:
        for rate_per_s in _DAMPING_RATES_PER_S:
            yield Guess({"damping": self._inertia * rate_per_s}, onset)
        for rate_rad_s in _SPRING_RATES_RAD_S:
            yield Guess({"stiffness": self._inertia * rate_rad_s**2, "force": 0.0}, onset)
        for acceleration in _ACCELERATIONS_RAD_S2:
            yield Guess({"force": self._inertia * acceleration}, onset)

    def hypothesis(self, guess: Guess, ticks: range) -> Hypothesis:
        states = self.baseline.track.states
        positions = states[min(guess.onset, max(states))].qpos(self.replayer.model)
        force = JointForce(
            joint=self._joint.id,
            ticks=self.replayer.all_ticks[guess.rows],
            rest=float(positions[self._joint.qposadr[0]]),
            **guess.values,
        )
        return replace(self.baseline.hypothesis, joint_force=force)

    def smooth_keys(self, guess: Guess) -> list[str]:
        return list(guess.values)

    def is_on_log_scale(self, key: str) -> bool:
        return key != "force"

    def unit_step(self, key: str, guess: Guess) -> float:
        return max(abs(guess.values["force"]), guess.values.get("stiffness", 0.0))

    def describe(self, guess: Guess) -> str:
        if "damping" in guess.values:
            return f"a damper on {self.candidate.target}, as from thick grease or a jam"
        if "stiffness" in guess.values:
            return f"a spring on {self.candidate.target}, as from a cable or a jam"
        return f"a steady force on {self.candidate.target}"


class DistortionModel(UnlistedModel, SensorModel):
    """An observation that reads a linear function of what it should, as after a wrong scale or a turned mount."""

    def __init__(self, signal: str, baseline: Baseline) -> None:
        super().__init__(Candidate(f"a distortion of {signal}", "", signal, {}, higher_is_harsher=True), baseline)

    def first_guesses(self, onset: int) -> Iterator[Guess]:
        yield Guess({}, onset + 1 if onset else 0)

    def hypothesis(self, guess: Guess, ticks: range) -> Hypothesis:
        """Regress the errors of the values that are off most on what those values should have read."""
        errors = self.errors
        rows = range(len(errors))[guess.onset : min(guess.end or ticks.stop, ticks.stop)]
        mixed = self._most_wrong_channels(errors[rows])
        expected = self.baseline.expected_readings(self.candidate.target)[np.ix_(rows, mixed)]
        regressors = np.column_stack([np.ones(len(rows)), expected])
        coefficients, *_ = np.linalg.lstsq(regressors, errors[np.ix_(rows, mixed)], rcond=None)
        explained = np.zeros_like(errors)
        explained[np.ix_(rows, mixed)] = regressors @ coefficients
        return self.without_errors(explained)

    def _most_wrong_channels(self, errors: Floats) -> Ints:
        return np.argsort(-np.sum(errors**2, axis=0))[:_MOST_MIXED_CHANNELS]

    def describe(self, guess: Guess) -> str:
        return f"a distortion of {self.candidate.target}, as from a wrong scale, a turned mount or a bent link"


def unlisted_models(baseline: Baseline, ticks: range, suspect: str) -> list[FaultModel]:
    """Return the models for the joint and the observation that depart most in these ticks, and for a suspect."""
    channels = baseline.replayer.channels
    worst_joint = next(name for name in baseline.parts_by_loss(ticks) if name in channels.joints)
    worst_signal = channels.signals[baseline.channels_by_loss(ticks)[0]]
    joint = suspect if suspect and suspect in channels.joints else worst_joint
    signal = suspect if suspect in channels.signals else worst_signal
    return [JointForceModel(joint, baseline), DistortionModel(signal, baseline)]
