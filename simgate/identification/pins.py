"""Pinned fits, which a team has accepted and keeps in robots/, and how new fits compare with them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from simgate.diagnosis.joints.results import NO_BACKLASH
from simgate.errors import InputError
from simgate.identification.records import LOADED, QUANTITIES, WIDE_RANGES, Estimate, FitWithTraces, JointFit, RobotFit
from simgate.system.hashing import hash_value
from simgate.system.text import count, slug
from simgate.workspace import documents
from simgate.workspace.storage import Record, RecordPart, write_atomic

_LEAST_GAIN_CHANGE = 0.03
_LEAST_ANGLE_CHANGE_RAD = 0.005
_LOGGED_UNITS_PER_RADIAN = 60
"""An unknown unit is treated roughly as degrees."""
_LONGEST_FILE_STEM = 80
_REFUTING_REASONS = (LOADED, NO_BACKLASH)
"""A quantity that is unknown for one of these reasons loses its pinned value, which the new log puts in doubt."""


class PinnedFits(Record):
    """The pinned fit of each robot that has one."""

    fits: tuple[RobotFit, ...] = ()


class FitProposal(RecordPart):
    """A robot's latest fit, and how it compares with the robot's pinned fit."""

    fitted: FitWithTraces
    pinned: bool
    """Whether the robot has a pinned fit."""
    same: bool
    """Whether pinning this fit would leave every joint as it is."""
    drift: tuple[str, ...]
    """A description of each quantity that has changed since the pinned fit."""


class LatestFits(Record):
    """Each robot's latest fit."""

    proposals: tuple[FitProposal, ...] = ()


def read_pins(folder: Path) -> PinnedFits:
    """Read the pinned fits in a folder. Two files for one robot are an error."""
    paths: dict[str, Path] = {}
    fits = []
    for path in sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")]):
        fit = documents.load(path, RobotFit)
        if fit.robot in paths:
            raise InputError(f"{path} and {paths[fit.robot]} both pin the robot {fit.robot}. Remove one.")
        paths[fit.robot] = path
        fits.append(fit)
    return PinnedFits(fits=tuple(fits))


def pin_fit(fit: RobotFit, folder: Path) -> Path:
    """Write a fit as its robot's pinned fit, and return the file. What it could not identify keeps its pinned value."""
    paths = {documents.load(path, RobotFit).robot: path for path in sorted(folder.glob("*.y*ml"))}
    if fit.robot in paths:
        path = paths[fit.robot]
        fit = _merge(fit, documents.load(path, RobotFit))
    else:
        path = folder / _file_name(fit.robot)
    text = documents.dump(fit.model_dump(mode="json", exclude_none=True))
    write_atomic(path, text.encode())
    return path


def propose_fits(fits: Sequence[FitWithTraces], pins: PinnedFits) -> LatestFits:
    """Compare each new fit with its robot's pinned fit."""
    pinned_by_robot = {fit.robot: fit for fit in pins.fits}
    proposals = []
    for fitted in fits:
        pinned = pinned_by_robot.get(fitted.fit.robot)
        if pinned is None:
            proposals.append(FitProposal(fitted=fitted, pinned=False, same=False, drift=()))
        else:
            same = _merge(fitted.fit, pinned).joints == pinned.joints
            drift = tuple(_describe_drift(pinned, fitted.fit))
            proposals.append(FitProposal(fitted=fitted, pinned=True, same=same, drift=drift))
    return LatestFits(proposals=tuple(proposals))


def latest_fits(fits: LatestFits, pins: PinnedFits) -> list[RobotFit]:
    """Return each robot's fit from its latest logs, or else its pinned fit."""
    by_robot = {fit.robot: fit for fit in pins.fits}
    for proposal in fits.proposals:
        by_robot[proposal.fitted.fit.robot] = proposal.fitted.fit
    return list(by_robot.values())


def fleet_estimates(fits: Sequence[RobotFit], task: str, quantity: str) -> list[tuple[RobotFit, JointFit, Estimate]]:
    """Return every identified estimate of a quantity, with its robot and joint.

    Only robots that do this task, or name none, count. Once one of those is real, the synthetic ones no longer do. An
    angle counts only if it is in radians.
    """
    task_fits = [fit for fit in fits if fit.task in (None, task)]
    real_fits = [fit for fit in task_fits if fit.origin == "real"]
    is_angle = quantity in ("offset", "backlash", "noise")
    identified = []
    for fit in real_fits or task_fits:
        for joint in fit.joints:
            estimate = joint.estimate(quantity)
            if estimate.value is not None and (joint.unit == "rad" or not is_angle):
                identified.append((fit, joint, estimate))
    return identified


def fleet_range(pins: PinnedFits, task: str, quantity: str) -> tuple[float | None, float, float]:
    """Return a quantity's median over the pinned robots and joints, and the lowest and highest ends of their intervals.

    For a quantity that was never measured, return None and its wide range.
    """
    measured = [estimate for _, _, estimate in fleet_estimates(pins.fits, task, quantity)]
    if not measured:
        low, high = WIDE_RANGES[quantity]
        return None, low, high
    median = float(np.median([estimate.value or 0.0 for estimate in measured]))
    low = min(estimate.low for estimate in measured)
    high = max(estimate.high for estimate in measured)
    return median, low, high


def _file_name(robot: str) -> str:
    """Return the name of a robot's file. A name that had to be changed gets a hash, so that no two robots share one."""
    stem = slug(robot)[:_LONGEST_FILE_STEM]
    if stem != robot:
        stem += f"-{hash_value(robot)[:6]}"
    return f"{stem}.yaml"


def _merge(new: RobotFit, old: RobotFit) -> RobotFit:
    """Return the new fit, with the old one's joints that it lacks and the old estimates that it could not identify."""
    joints = {joint.name: joint for joint in old.joints}
    if any(joint.method == "model" for joint in new.joints):
        # The model may have other names for the joints, and what a lone servo made of them must not stay beside it.
        new_names = {joint.name for joint in new.joints}
        joints = {name: joint for name, joint in joints.items() if joint.method == "model" or name in new_names}
    for joint in new.joints:
        old_joint = joints.get(joint.name, joint)
        if old_joint.method == "model" and joint.method == "servo":
            continue  # A log that could not be replayed does not undo one that was.
        inherited = {}
        if old_joint.unit == joint.unit and old_joint.method == joint.method:
            for quantity in QUANTITIES:
                estimate = joint.estimate(quantity)
                is_unknown = estimate.value is None and estimate.reason not in _REFUTING_REASONS
                if is_unknown and old_joint.estimate(quantity).value is not None:
                    inherited[quantity] = old_joint.estimate(quantity)
        frames = joint.frames | {name: old_joint.frames[name] for name in inherited if name in old_joint.frames}
        joints[joint.name] = joint.model_copy(update={**inherited, "frames": frames})
    return new.model_copy(update={"joints": tuple(joints.values())})


def _describe_drift(old: RobotFit, new: RobotFit) -> Iterator[str]:
    """Describe, for each quantity that drifted, the joint that changed most.

    A quantity has drifted if its two intervals do not meet, and its value changed by enough to matter.
    """
    old_joints = {joint.name: joint for joint in old.joints}
    for quantity in QUANTITIES:
        changes = []
        for joint in new.joints:
            if joint.name not in old_joints or old_joints[joint.name].method != joint.method:
                continue
            before = old_joints[joint.name].as_stamped(quantity)
            after = joint.as_stamped(quantity)
            intervals_meet = after.low <= before.high and before.low <= after.high
            if before.value is None or after.value is None or intervals_meet:
                continue
            change = abs(after.value - before.value)
            if change > _least_change(quantity, joint, smaller_value=min(before.value, after.value)):
                changes.append((change, f"{quantity} of joint {joint.name} went from {before} to {after}"))
        if changes:
            _, description = max(changes)
            if len(changes) > 1:
                others = count(len(changes) - 1, "other joint")
                description += f", and {others} changed too"
            yield description


def _least_change(quantity: str, joint: JointFit, smaller_value: float) -> float:
    """Return the least change of a quantity that matters."""
    if quantity == "noise":
        return smaller_value  # It has to double or halve.
    if quantity == "gain":
        return _LEAST_GAIN_CHANGE
    if quantity in ("offset", "backlash"):
        units_per_radian = 1 if joint.unit == "rad" else _LOGGED_UNITS_PER_RADIAN
        return _LEAST_ANGLE_CHANGE_RAD * units_per_radian
    return joint.period_s  # A time has to change by one sample.
