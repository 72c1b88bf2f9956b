"""Turn what a replay in the task's model measured into a robot's fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from simgate.diagnosis.joints.results import MeasuredJoint, MeasuredRobot
from simgate.fleet.logs.policy_excerpts import PolicyExcerpt
from simgate.identification.records import UNNAMED, Estimate, FitTrace, FitWithTraces, JointFit, RobotFit, rounded
from simgate.system.text import slug

_IN_THE_MODEL = "the task's model has the joint's own response"


@dataclass(frozen=True)
class Replay:
    """A robot's excerpt, and what its replay in a task's model measured."""

    excerpt: PolicyExcerpt
    task: str
    period_s: float
    measured: MeasuredRobot


ReplayExcerpts = Callable[[Sequence[PolicyExcerpt]], Mapping[str | None, Replay]]
"""Replays each excerpt whose task has a model, and returns the results by robot."""


def with_replays(servo_fits: Sequence[FitWithTraces], replays: Mapping[str | None, Replay]) -> list[FitWithTraces]:
    """Return each robot's fit, with what its replay measured in place of what a lone servo gave."""
    fits = {fitted.fit.robot: fitted for fitted in servo_fits}
    for robot, replay in replays.items():
        servo_fit = fits.get(robot or UNNAMED)
        if replay.measured.joints:
            fits[robot or UNNAMED] = _with_measured_joints(replay, servo_fit)
        else:
            note = f"The model of {replay.task} could not be fitted to its log: {replay.measured.reason}."
            fitted = servo_fit or FitWithTraces(fit=_fit_of(replay.excerpt), traces=())
            fit = fitted.fit.model_copy(update={"notes": (*fitted.fit.notes, note)})
            fits[robot or UNNAMED] = fitted.model_copy(update={"fit": fit})
    return list(fits.values())


def _fit_of(excerpt: PolicyExcerpt) -> RobotFit:
    return RobotFit(
        robot=excerpt.robot or UNNAMED,
        task=excerpt.task,
        origin="synthetic" if excerpt.origin == "synthetic" else "real",
        logged_at=excerpt.time,
        sources=excerpt.sources,
        joints=(),
    )


def _with_measured_joints(replay: Replay, servo_fit: FitWithTraces | None) -> FitWithTraces:
    """Return the fit of the replayed joints, and of any others that the same log has, such as a gripper."""
    joints: dict[str, tuple[JointFit, FitTrace]] = {}
    notes = [
        f"Measured by a replay in the model of {replay.task}, which the robot follows for "
        f"{replay.measured.used_s:.1f} s of its log. "
        "The delay is the whole robot's, and a gain is a share of the model's stiffness."
    ]
    if servo_fit and set(replay.excerpt.sources) <= set(servo_fit.fit.sources):
        pairs = zip(servo_fit.fit.joints, servo_fit.traces, strict=True)
        joints = {slug(joint.name): (joint, trace) for joint, trace in pairs}
    is_numbered = len(joints) == len(replay.measured.joints) and all(map(str.isdecimal, joints))
    numbers = sorted(joints, key=int) if is_numbered else []
    for index, measured in enumerate(replay.measured.joints):
        key = numbers[index] if numbers else slug(measured.name)
        as_servo, _ = joints.get(key, (None, None))
        joints[key] = (_joint_fit(measured, replay.period_s, as_servo), _trace(measured, replay.period_s))
    if servo_fit and any(joint.method == "servo" for joint, _ in joints.values()):
        notes += servo_fit.fit.notes
    update = {"task": replay.task, "notes": tuple(notes), "joints": tuple(joint for joint, _ in joints.values())}
    if servo_fit and any(joint.frames for joint, _ in joints.values()):
        update["timestamps"] = servo_fit.fit.timestamps
    fit = _fit_of(replay.excerpt).model_copy(update=update)
    return FitWithTraces(fit=fit, traces=tuple(trace for _, trace in joints.values()))


def _joint_fit(measured: MeasuredJoint, period_s: float, as_servo: JointFit | None) -> JointFit:
    """Return a measured joint's fit. It keeps the name that the log gives it, and its whole lag if that is known."""
    estimates = {quantity: Estimate.unknown(quantity, _IN_THE_MODEL) for quantity in ("lag_s", "time_constant_s")}
    if as_servo and as_servo.lag_s.value is not None:
        estimates["lag_s"] = as_servo.lag_s
    for quantity, measurement in measured.quantities.items():
        if measurement.reason:
            estimates[quantity] = Estimate.unknown(quantity, measurement.reason)
        else:
            value, low, high = map(rounded, measurement.interval)
            estimates[quantity] = Estimate(value=value, low=low, high=high)
    name = as_servo.name if as_servo else measured.name
    return JointFit.model_validate({"name": name, "period_s": period_s, "method": "model", **estimates})


def _trace(measured: MeasuredJoint, period_s: float) -> FitTrace:
    return FitTrace(
        period_s=period_s,
        command=(),
        measured=tuple(rounded(value, digits=5) for value in measured.logged),
        fitted=tuple(None if np.isnan(value) else rounded(value, digits=5) for value in measured.predicted),
    )
