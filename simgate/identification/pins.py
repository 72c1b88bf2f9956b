"""The fits that a team has accepted, in robots/, and how new ones compare with them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from simgate.errors import InputError
from simgate.identification.records import QUANTITIES, WIDE, Estimate, FitWithTraces, JointFit, RobotFit
from simgate.system.hashing import hash_value
from simgate.system.text import count, slug
from simgate.workspace import documents
from simgate.workspace.storage import Record, RecordPart, write_atomic

_LEAST_CHANGE = {"gain": 0.03, "offset": 0.005, "backlash": 0.005}
"""Angles in radians. For a time it is one sample, and noise has to double or halve."""


class PinnedFits(Record):
    fits: tuple[RobotFit, ...] = ()


class FitProposal(RecordPart):
    fitted: FitWithTraces
    pinned: bool
    """Whether the robot has a pinned fit."""
    same: bool
    """Whether that is this very fit."""
    drift: tuple[str, ...]


class LatestFits(Record):
    """Each robot's latest fit."""

    proposals: tuple[FitProposal, ...] = ()


def read_pins(folder: Path) -> PinnedFits:
    found: dict[str, tuple[Path, RobotFit]] = {}
    for path in sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")]):
        fit = documents.load(path, RobotFit)
        if (first := found.setdefault(fit.robot, (path, fit))[0]) != path:
            raise InputError(f"{path} and {first} both pin the robot {fit.robot}. Remove one.")
    return PinnedFits(fits=tuple(fit for _, fit in found.values()))


def pin(fit: RobotFit, folder: Path) -> Path:
    """What the new fit could not identify keeps its pinned value."""
    earlier = {documents.load(path, RobotFit).robot: path for path in sorted(folder.glob("*.y*ml"))}
    name = (
        slug(fit.robot)[:80]
        if slug(fit.robot)[:80] == fit.robot
        else f"{slug(fit.robot)[:80]}-{hash_value(fit.robot)[:6]}"
    )
    path = earlier.get(fit.robot, folder / f"{name}.yaml")
    fit = _merged(fit, documents.load(path, RobotFit)) if fit.robot in earlier else fit
    write_atomic(path, documents.dump(fit.model_dump(mode="json", exclude_none=True)).encode())
    return path


def _merged(new: RobotFit, old: RobotFit) -> RobotFit:
    joints = {joint.name: joint for joint in old.joints}
    for joint in new.joints:
        before = joints.get(joint.name, joint)
        kept = {name: before.estimate(name) for name in QUANTITIES if joint.estimate(name).value is None}
        kept = {name: estimate for name, estimate in kept.items() if estimate.value is not None}
        joints[joint.name] = joint.model_copy(update=kept if before.unit == joint.unit else {})
    return new.model_copy(update={"joints": tuple(joints.values())})


def propose(fits: Sequence[FitWithTraces], pins: PinnedFits) -> LatestFits:
    pinned, proposals = {fit.robot: fit for fit in pins.fits}, []
    for fitted in fits:
        old = pinned.get(fitted.fit.robot)
        same = old is not None and _merged(fitted.fit, old).joints == old.joints
        proposals.append(FitProposal(fitted=fitted, pinned=bool(old), same=same, drift=tuple(_drift(old, fitted.fit))))
    return LatestFits(proposals=tuple(proposals))


def _drift(old: RobotFit | None, new: RobotFit) -> Iterator[str]:
    """For each quantity, the joint that changed most: where the intervals do not meet, by enough to matter."""
    before = {joint.name: joint for joint in old.joints} if old else {}
    for quantity in QUANTITIES:
        changes = []
        for joint in (joint for joint in new.joints if joint.name in before):
            was, now = before[joint.name].estimate(quantity), joint.estimate(quantity)
            if was.value is None or now.value is None or (now.low <= was.high and was.low <= now.high):
                continue
            if (size := abs(now.value - was.value)) > _least_change(quantity, joint, min(was.value, now.value)):
                changes.append((size, f"{quantity} of joint {joint.name} went from {was} to {now}"))
        if changes:
            yield max(changes)[1] + (
                f", and {count(len(changes) - 1, 'other joint')} changed too" if changes[1:] else ""
            )


def _least_change(quantity: str, joint: JointFit, smaller: float) -> float:
    if quantity == "noise":
        return smaller
    in_own_unit = 60 if joint.unit != "rad" and quantity != "gain" else 1  # As if it were degrees.
    return _LEAST_CHANGE[quantity] * in_own_unit if quantity in _LEAST_CHANGE else joint.period_s


def latest_fits(fits: LatestFits, pins: PinnedFits) -> list[RobotFit]:
    """For each robot: from its latest logs, or else as pinned."""
    return list({fit.robot: fit for fit in (*pins.fits, *(one.fitted.fit for one in fits.proposals))}.values())


def estimates(fits: Sequence[RobotFit], task: str, quantity: str) -> list[tuple[RobotFit, JointFit, Estimate]]:
    """Of the robots that do this task, or name none. Once one is real, synthetic ones no longer count."""
    ours = [fit for fit in fits if fit.task in (None, task)]
    angle = quantity in ("offset", "backlash", "noise")
    return [
        (fit, joint, joint.estimate(quantity))
        for fit in [fit for fit in ours if fit.origin == "real"] or ours
        for joint in fit.joints
        if joint.estimate(quantity).value is not None and (joint.unit == "rad" or not angle)
    ]


def fleet_range(pins: PinnedFits, task: str, quantity: str) -> tuple[float | None, float, float]:
    """The median over robots and joints, and the span of their intervals. Unmeasured, it has only its wide range."""
    if not (found := [estimate for _, _, estimate in estimates(pins.fits, task, quantity)]):
        return None, *WIDE[quantity]
    centre = float(np.median([estimate.value or 0.0 for estimate in found]))
    return centre, min(estimate.low for estimate in found), max(estimate.high for estimate in found)
