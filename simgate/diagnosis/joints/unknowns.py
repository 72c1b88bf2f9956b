"""The values in which a robot may differ from its model, and the hypothesis that they make together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from simgate.arrays import Floats
from simgate.diagnosis.replay import Hypothesis, Replayer
from simgate.faults.base import FaultDraw


@dataclass(frozen=True)
class Kind:
    """One way to differ from the model. Its value is zero on a robot that is its model."""

    name: str
    step: float
    """Its slope is taken over this much. A smaller step would see only how rough contacts make the errors."""
    spread: float
    """The standard deviation of its prior, which is so wide that it only bounds what the log cannot show."""
    limits: tuple[float, float]


DELAY = Kind("delay_s", step=0.004, spread=0.1, limits=(0.0, 1.0))
GAIN = Kind("gain", step=-0.15, spread=1.0, limits=(-3.0, 1.0))
"""The logarithm of the servo's stiffness, as a share of the model's."""
OFFSET = Kind("offset", step=0.03, spread=0.2, limits=(-0.3, 0.3))
BACKLASH = Kind("backlash", step=0.03, spread=0.2, limits=(0.0, 0.3))
DEADBAND = Kind("deadband", step=0.03, spread=0.2, limits=(0.0, 0.3))
MASS = Kind("mass", step=0.2, spread=0.5, limits=(-2.0, 2.0))
"""The logarithm of an object's mass, as a share of the model's. A load would otherwise pass for weak servos."""
DAMPING = Kind("damping", step=0.5, spread=3.0, limits=(-1.0, 20.0))
"""The share that is added to a joint's damping. It frees a weak servo's damping from its stiffness."""
FRICTION = Kind("friction", step=1.0, spread=10.0, limits=(-1.0, 100.0))
"""The share that is added to a joint's dry friction."""

FAULT_OF = {
    GAIN: ("weak_gain", "share"),
    OFFSET: ("joint_offset", "offset_rad"),
    BACKLASH: ("backlash", "width_rad"),
    DEADBAND: ("deadband", "width_rad"),
}
"""The fault that applies each kind, and its quantity. So a scenario with the measured values is the fitted robot."""


@dataclass(frozen=True)
class Unknown:
    """A kind of difference, and the joint or the body that has it."""

    kind: Kind
    target: str = ""


Values = Mapping[Unknown, float]
"""An unknown that is absent is zero."""


def list_unknowns(replayer: Replayer, joints: Sequence[str]) -> list[Unknown]:
    """Return the delay, what the task can vary in each of these joints, and the masses of the robot's named bodies."""
    spec = replayer.spec
    unknowns = [Unknown(DELAY)]
    for kind in (GAIN, OFFSET, BACKLASH):
        fault, _ = FAULT_OF[kind]
        unknowns += [Unknown(kind, joint) for joint in joints if joint in spec.targets(fault)]
    model = replayer.model
    robot_roots = {int(model.body_rootid[model.joint(joint).bodyid[0]]) for joint in joints}
    for body in sorted(set(replayer.stepper.object_bodies)):
        if model.body_rootid[body] in robot_roots:
            unknowns.append(Unknown(MASS, model.body(body).name))
    return unknowns


def lookalikes_of_gain(replayer: Replayer, joint: str) -> list[Unknown]:
    """Return what else could make a servo seem weak. Each costs a replay, so it is fitted only once a servo does."""
    model = replayer.model
    kinds = [DEADBAND] if joint in replayer.spec.targets("deadband") else []
    if model.joint(joint).frictionloss[0]:
        kinds.append(FRICTION)
    drives_it = model.actuator_trnid[:, 0] == model.joint(joint).id
    if not model.actuator_biasprm[drives_it].any():  # The class is the servo, so the gain scales its damping too.
        kinds.append(DAMPING)
    return [Unknown(kind, joint) for kind in kinds]


def hypothesis_of(values: Values, plain: Hypothesis, replayer: Replayer) -> Hypothesis:
    """Return the hypothesis that the robot has these values. `plain` gives the readings. Poses come from a camera."""
    faults = []
    for unknown, value in values.items():
        if unknown.kind in FAULT_OF and value:
            fault, key = FAULT_OF[unknown.kind]
            faults.append(FaultDraw(fault, unknown.target, {key: np.exp(value) if unknown.kind is GAIN else value}))
    return replace(
        plain,
        commands=replayer.delayed(values.get(Unknown(DELAY), 0.0)),
        faults=tuple(faults),
        model_factors=_model_factors(values, replayer),
        sees_true_poses=replayer.channels.sees_links,
    )


def _model_factors(values: Values, replayer: Replayer) -> dict[str, Floats]:
    model = replayer.model
    masses = np.ones(model.nbody)
    by_dof = {DAMPING: np.ones(model.nv), FRICTION: np.ones(model.nv)}
    for unknown, value in values.items():
        if unknown.kind is MASS:
            masses[model.body(unknown.target).id] = np.exp(value)
        if unknown.kind in by_dof:
            by_dof[unknown.kind][model.joint(unknown.target).dofadr[0]] = 1 + value
    return {
        "body_mass": masses,
        "body_inertia": masses[:, None],
        "dof_damping": by_dof[DAMPING],
        "dof_frictionloss": by_dof[FRICTION],
    }
