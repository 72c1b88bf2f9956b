"""A built-in task as both engines see it: one model, and pure functions over its state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from simgate.arrays import Bools, Floats, Observations
from simgate.compatibility.versions import Version
from simgate.faults.base import Draw, Setup, Structure
from simgate.faults.catalogue import apply_physical
from simgate.hashing import stream
from simgate.tasks.causes import Causes
from simgate.tasks.optics import Camera
from simgate.tasks.seam import Frame, Measurements, Physics
from simgate.tasks.spec import TaskSpec

ROBOT, TOOL = "robot", "tool"


@dataclass(frozen=True)
class Joint:
    """A joint under position control. Units are rad and N·m, or m and N."""

    name: str
    group: str
    stiffness: float
    damping: float
    effort: float
    armature: float


@dataclass(frozen=True)
class Prop:
    """One rigid body beside the robot. It is fixed, free, or slides under a servo."""

    name: str
    contents: str
    """The MJCF inside its body element."""
    spot: tuple[float, float, float]
    free: bool = False
    slide: Joint | None = None
    """Along -x, from its pose."""
    travel_m: float = 1.0
    assets: str = ""
    """The MJCF of the meshes that it uses."""

    @property
    def joint(self) -> str:
        """Its MJCF."""
        if self.slide:
            return f'<joint name="{self.slide.name}" type="slide" axis="-1 0 0" range="-0.1 {self.travel_m:g}"/>'
        return "<freejoint/>" if self.free else ""


@dataclass(frozen=True)
class Contact:
    """The net force between a body and a prop. `body` is a prop, a link of the robot, or ROBOT for all its links."""

    body: str
    prop: str

    def __str__(self) -> str:
        return f"{self.body}/{self.prop}"


@dataclass(frozen=True)
class Solver:
    """Contact and solver settings, which every engine is given alike."""

    timestep_s: float
    contact_time_s: float
    """The time constant of a critically damped contact."""
    friction: float
    """Of every surface that a setup does not name. A contact takes the larger of its pair."""
    integrator: str = "implicitfast"
    cone: str = "elliptic"
    impratio: float = 10.0
    tolerance: float = 1e-6


@dataclass(frozen=True)
class Scene:
    robot: str
    """The MJCF of the robot's root body, which is named ROBOT and fixed to the world."""
    joints: tuple[Joint, ...]
    props: tuple[Prop, ...]
    contacts: tuple[Contact, ...]
    solver: Solver
    tool: str
    """The link that a push on the tool acts on."""
    camera: Camera
    """Drawn only where the spec has `image_px`."""
    audience: Camera
    """Where a video is taken from."""
    felt: tuple[Contact, ...] = ()
    """The contacts whose direction the task needs."""

    @property
    def slides(self) -> dict[str, Joint]:
        return {prop.name: prop.slide for prop in self.props if prop.slide}

    def efforts(self, setup: Setup) -> list[float]:
        return [joint.effort * setup.effort_share[joint.group] for joint in self.joints]

    def stiffnesses(self, setup: Setup) -> list[float]:
        return [joint.stiffness * setup.gain_share.get(joint.group, 1.0) for joint in self.joints]

    def dry_frictions(self, setup: Setup) -> list[float]:
        return [joint.effort * setup.friction_share.get(joint.group, 0.0) for joint in self.joints]

    def contact_spring(self, setup: Setup, prop: str) -> tuple[float, float]:
        """A time constant and a damping ratio, as MuJoCo states a contact. The ratio leaves the stiffness as it is."""
        ratio = setup.damping_ratio.get(prop, 1.0)
        return self.solver.contact_time_s / setup.stiffness_share.get(prop, 1.0) ** 0.5 / ratio, ratio

    def contact_impedance(self, setup: Setup, prop: str) -> tuple[float, float]:
        """At first touch and at full depth. At MuJoCo's usual values, a bouncy contact would chatter for ever."""
        undamped = 1 - setup.damping_ratio.get(prop, 1.0)
        return 0.9 - 0.4 * undamped, 0.95 - 0.2 * undamped


@dataclass(frozen=True)
class State:
    joint_pos: Floats
    joint_vel: Floats
    poses: Mapping[str, Floats]
    """By prop, (slots, 7): position, then the quaternion as wxyz."""
    velocities: Mapping[str, Floats]
    """By free prop, (slots, 3), in m/s."""
    forces_n: Mapping[Contact, Floats]
    """(slots, physics steps in a tick), the newest last."""
    force_vectors_n: Mapping[Contact, Floats]
    """By felt contact, (slots, 3): the mean over the tick of the force on the body, in the world's frame."""
    diverged: Bools
    slides: Mapping[str, Floats]
    """By sliding prop, (slots,): how far it has gone."""
    scales: Mapping[str, Floats]
    """By free prop, (slots,)."""
    encoder_error: Floats
    """(slots, joints): what the robot reads, less `joint_pos`."""

    def peak_n(self, contacts: Sequence[Contact]) -> Floats:
        """(slots,): the highest force of any of them since the last tick."""
        peaks: Floats = np.stack([self.forces_n[contact] for contact in contacts]).max(axis=(0, 2))
        return peaks

    def physics(self) -> Physics:
        slid = {name: self.poses[name] - np.outer(gone_m, np.eye(7)[0]) for name, gone_m in self.slides.items()}
        return {**self.poses, **slid}, {str(contact): forces.max(axis=1) for contact, forces in self.forces_n.items()}


class BuiltinTask(Protocol):
    version: Version
    """Of its spec, its scene, its rules and its scripted expert."""
    spec: TaskSpec
    scene: Scene
    causes: Causes

    def built(self, structure: Structure) -> "BuiltinTask":
        """The task with that structure in its spec and its scene."""

    def setup(self, rng: np.random.Generator) -> Setup:
        """Draw a start with no fault."""

    def control(self, joint_pos: Floats, actions: Floats) -> Floats:
        """The robot's own controller: joint targets, (slots, joints), for one tick."""

    def observe(self, state: State) -> Observations: ...

    def measure(self, state: State, observations: Observations) -> Measurements: ...


def setup_of(task: BuiltinTask, draw: Draw) -> Setup:
    """From the defaults each time, so that no value builds on the last episode's."""
    return apply_physical(task.setup(stream(draw.seed, "start")), draw)


def frame(task: BuiltinTask, state: State) -> Frame:
    """Its state is the joints, the slides and the free props' poses, as MuJoCo orders them, and then joint speeds."""
    observations = truth = task.observe(state)
    if state.encoder_error.any():
        observations = task.observe(replace(state, joint_pos=state.joint_pos + state.encoder_error))
    free = (state.poses[name] for name in state.velocities)
    physical = np.column_stack([state.joint_pos, *state.slides.values(), *free, state.joint_vel])
    return Frame(observations, task.measure(state, truth), physical, truth=truth, physics=state.physics)


def substeps(task: BuiltinTask) -> int:
    return round(task.spec.period_s / task.scene.solver.timestep_s)


def pose_wxyz(pose: Floats) -> Floats:
    """From x, y, z and yaw to a position and a quaternion."""
    return np.array([*pose[:3], np.cos(pose[3] / 2), 0.0, 0.0, np.sin(pose[3] / 2)])
