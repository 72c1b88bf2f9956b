"""Take one log from its first replay to the robot's measured values, and leave out what it cannot show."""

import math
from collections.abc import Callable

import numpy as np

from simgate.diagnosis.channels import find_channels, shown_parameters
from simgate.diagnosis.joints.fitter import LONGEST_DELAY_S, JointFitter, Solution
from simgate.diagnosis.joints.noise import encoder_noises
from simgate.diagnosis.joints.regression import T_QUANTILE
from simgate.diagnosis.joints.results import NO_BACKLASH, MeasuredJoint, MeasuredRobot, Measurement
from simgate.diagnosis.joints.unknowns import (
    BACKLASH,
    DEADBAND,
    DELAY,
    FAULT_OF,
    GAIN,
    OFFSET,
    Kind,
    Unknown,
    list_unknowns,
)
from simgate.diagnosis.replay import Replayer
from simgate.diagnosis.request import ReplayRequest
from simgate.engines.mujoco.class_stepper import ClassStepper

_LEAST_FOLLOWING_SHARE = 0.5
_LEAST_FOLLOWING_TICKS = 30
_WIDEST_DELAY_S = 0.05
_WIDEST_GAIN_FACTOR = 1.5
_WIDEST_OFFSET_RAD = 0.06
"""A quantity is unknown if its interval reaches further than this to either side."""
_PRESENT_DEVIATIONS = 3.5
"""Among dozens of joints, some 95% interval excludes zero by chance. So to show a fault takes more than that."""
_LEAST_BACKLASH_RAD = 0.015
"""The model has no motor of its own behind the play, so friction and contacts can pass for less than this."""
_BACKLASH_FACTORS = (0.5, 2.0)
"""For the same reason, a true width may lie between these multiples of the fitted one."""
_NOISE_FACTORS = (0.55, 1.35)
"""The same for the noise. Errors of the model can only add to it, so the lower end lies further away."""


def measure_robot(request: ReplayRequest, show_life: Callable[[], None]) -> MeasuredRobot:
    """Replay a log, and measure each joint whose position it has. `show_life` is called after each replay."""
    stepper = ClassStepper(request.task, 1, ())
    channels = find_channels(stepper, request.log)
    encoders = {
        joint: channel
        for channel, joint in enumerate(channels.joints)
        if joint and not channels.measures_speed[channel]
    }
    if not encoders:
        return MeasuredRobot(reason="none of its observations is a joint's position")
    replayer = Replayer(stepper, request.log, channels, shown_parameters(stepper, request.log, channels), show_life)
    solution = JointFitter(replayer, list_unknowns(replayer, list(encoders))).solve()

    following_ticks = int(solution.follows_model.sum())
    if following_ticks < max(_LEAST_FOLLOWING_SHARE * len(replayer.all_ticks), _LEAST_FOLLOWING_TICKS):
        return MeasuredRobot(reason=_why_it_does_not_follow(solution))
    delay = _delay(solution)
    noises = encoder_noises(solution.replay, encoders, solution.follows_model)
    scales = replayer.position_scales()
    joints = []
    for joint, channel in encoders.items():
        noise = noises[joint] / scales[channel]
        quantities = {
            "delay_s": delay,
            "gain": _why_not_varied(GAIN, joint, solution) or _gain(joint, solution),
            "offset": _why_not_varied(OFFSET, joint, solution) or _offset(joint, solution),
            "backlash": _why_not_varied(BACKLASH, joint, solution) or _backlash(joint, solution),
            "noise": Measurement([noise, *(factor * noise for factor in _NOISE_FACTORS)]),
        }
        logged = replayer.logged[:, channel] / scales[channel]
        predicted = np.where(solution.follows_model, solution.replay.track.predicted[:, channel], np.nan)
        joints.append(MeasuredJoint(joint, quantities, logged.tolist(), (predicted / scales[channel]).tolist()))
    return MeasuredRobot(joints, used_s=following_ticks * stepper.spec.period_s)


def _why_it_does_not_follow(solution: Solution) -> str:
    replay = solution.replay
    if not replay.departures:
        return "it has too few control ticks"
    signals = ", ".join(replay.describe(max(replay.departures, key=replay.size_of)).signals)
    return f"whatever its delay, gains and offsets, the robot departs from the model in most of it, most in {signals}"


def _why_not_varied(kind: Kind, joint: str, solution: Solution) -> Measurement | None:
    if Unknown(kind, joint) in solution.estimates:
        return None
    fault, _ = FAULT_OF[kind]
    need = solution.replay.replayer.spec.lacks.get(fault)
    return Measurement(reason=f"{fault} needs {need}" if need else f"the task cannot apply {fault} to it")


def _delay(solution: Solution) -> Measurement:
    """Return the delay. Its interval covers its rivals, and a physics step, since an integrator may lag by one."""
    replayer = solution.replay.replayer
    delay_s = max(solution.estimates[Unknown(DELAY)], 0.0)
    step_s = replayer.spec.period_s / replayer.stepper.steps_per_tick
    reach_s = T_QUANTILE * solution.deviations[Unknown(DELAY)]
    low_s = max(min([delay_s - reach_s, *solution.rival_delays_s]) - step_s, 0.0)
    high_s = max([delay_s + reach_s, *solution.rival_delays_s]) + step_s
    if delay_s > LONGEST_DELAY_S:
        return Measurement(reason=f"it is longer than {LONGEST_DELAY_S:g} s")
    if high_s - low_s > 2 * _WIDEST_DELAY_S:
        return Measurement(reason="the commands change too slowly to show it")
    return Measurement([delay_s, low_s, high_s])


def _gain(joint: str, solution: Solution) -> Measurement:
    gain = math.exp(solution.estimates[Unknown(GAIN, joint)])
    factor = math.exp(T_QUANTILE * solution.deviations[Unknown(GAIN, joint)])
    if factor > _WIDEST_GAIN_FACTOR:
        return Measurement(reason="the servo works too little to show its stiffness")
    return Measurement([gain, gain / factor, gain * factor])


def _offset(joint: str, solution: Solution) -> Measurement:
    unknown = Unknown(OFFSET, joint)
    offset = solution.estimates[unknown]
    reach = T_QUANTILE * solution.deviations[unknown]
    if reach > _WIDEST_OFFSET_RAD:
        return Measurement(reason="the servo follows its own encoder, and nothing else in the log shows its zero")
    if _is_present(unknown, solution):
        return Measurement([offset, offset - reach, offset + reach])
    has_any_offset = any(
        abs(estimate) > T_QUANTILE * solution.deviations[other]
        for other, estimate in solution.estimates.items()
        if other.kind is OFFSET
    )
    if solution.replay.replayer.channels.sees_links and not has_any_offset:
        return Measurement(reason="the observed poses agree with the encoders, but may have been computed from them")
    return Measurement([offset, min(offset - reach, 0.0), max(offset + reach, 0.0)])


def _backlash(joint: str, solution: Solution) -> Measurement:
    """Return the joint's play or its deadband, whichever is wider, if it clearly has one."""
    plays = [Unknown(kind, joint) for kind in (BACKLASH, DEADBAND)]
    present = [
        play
        for play in plays
        if solution.estimates.get(play, 0.0) >= _LEAST_BACKLASH_RAD and _is_present(play, solution)
    ]
    if not present:
        return Measurement(reason=NO_BACKLASH)
    unknown = max(present, key=solution.estimates.__getitem__)
    width = solution.estimates[unknown]
    reach = T_QUANTILE * solution.deviations[unknown]
    least, most = _BACKLASH_FACTORS
    return Measurement([width, min(width - reach, least * width), max(width + reach, most * width)])


def _is_present(unknown: Unknown, solution: Solution) -> bool:
    return abs(solution.estimates[unknown]) > _PRESENT_DEVIATIONS * solution.deviations[unknown]
