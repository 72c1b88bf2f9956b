"""A batched task as both engines see it: one model, and pure functions over its state."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from simgate.arrays import Bools, Floats, Observations
from simgate.faults.base import Draw, Setup, Structure
from simgate.faults.catalogue import apply_physical
from simgate.faults.parameters import values_in
from simgate.system.hashing import stream
from simgate.tasks.batched_env import Measurements, Physics, Tick
from simgate.tasks.causes import Causes
from simgate.tasks.optics import Camera
from simgate.tasks.spec import TaskSpec
from simgate.workspace.versions import Version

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

    @cached_property
    def slides(self) -> dict[str, Joint]:
        return {prop.name: prop.slide for prop in self.props if prop.slide}

    @property
    def groups(self) -> dict[str, list[int]]:
        """Return the places of each group's joints."""
        names = dict.fromkeys(joint.group for joint in self.joints)
        return {name: [place for place, joint in enumerate(self.joints) if joint.group == name] for name in names}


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
    parameters: Mapping[str, Floats]
    """By each of the spec's, (slots,)."""

    def peak_n(self, contacts: Sequence[Contact]) -> Floats:
        """(slots,): the highest force of any of them since the last tick."""
        peaks: Floats = np.stack([self.forces_n[contact] for contact in contacts]).max(axis=(0, 2))
        return peaks

    def physics(self) -> Physics:
        slid = {name: self.poses[name] - np.outer(gone_m, np.eye(7)[0]) for name, gone_m in self.slides.items()}
        return {**self.poses, **slid}, {str(contact): forces.max(axis=1) for contact, forces in self.forces_n.items()}


class BatchedTask(ABC):
    """A task whose rules are functions over arrays with one row for each episode. It keeps no state of its own."""

    spec: TaskSpec
    scene: Scene
    version = Version(1)
    """Only the zoo's tasks count by it. A team's counts by the hash of its files."""
    causes: Causes | None = None
    """By default they are guessed from the spec."""

    def built(self, structure: Structure) -> Self:
        """Return a copy for episodes of that structure. Override it to add the props that a fault brings."""
        return copy.copy(self)

    @abstractmethod
    def setup(self, rng: np.random.Generator, parameters: Mapping[str, float]) -> Setup:
        """Draw a start with no fault."""

    @abstractmethod
    def control(self, joint_pos: Floats, actions: Floats) -> Floats:
        """Return the joints' targets for one tick, (slots, joints), as the robot's own controller would."""

    @abstractmethod
    def observe(self, state: State) -> Observations:
        """Return each of the spec's observations, (slots, width)."""

    @abstractmethod
    def measure(self, state: State, observations: Observations) -> Measurements:
        """Return what the monitors read. The observations are those that no fault has touched."""

    def metrics(self, state: State, observations: Observations) -> Mapping[str, Floats]:
        """Return each of the spec's metrics at this tick, (slots,)."""
        return {}


def plain_setup(task: BatchedTask, draw: Draw) -> Setup:
    """Return an episode's start before any fault."""
    parameters = values_in(draw, task.spec.parameters)
    setup = task.setup(stream(draw.seed, "start"), parameters)
    setup.parameters = parameters
    return setup


def setup_of(task: BatchedTask, draw: Draw) -> Setup:
    """Start from the defaults each time, so that no value builds on the last episode's."""
    return apply_physical(plain_setup(task, draw), draw, task.spec.faults)


def frame(task: BatchedTask, state: State, **more: Any) -> Tick:
    """Its state is the joints, the slides and the free props' poses, as MuJoCo orders them, and then joint speeds."""
    observations = truth = task.observe(state)
    if state.encoder_error.any():
        observations = task.observe(replace(state, joint_pos=state.joint_pos + state.encoder_error))
    free = (state.poses[name] for name in state.velocities)
    physical = np.column_stack([state.joint_pos, *state.slides.values(), *free, state.joint_vel])
    measured = task.measure(state, truth)
    if state.diverged.any():  # Whatever the task says.
        measured = replace(measured, diverged=measured.diverged | state.diverged)
    metrics = task.metrics(state, truth)
    return Tick(observations, measured, physical, truth=truth, metrics=metrics, physics=state.physics, **more)


def substeps(task: BatchedTask) -> int:
    return round(task.spec.period_s / task.scene.solver.timestep_s)


def pose_wxyz(pose: Floats) -> Floats:
    """From x, y, z and yaw to a position and a quaternion."""
    return np.array([*pose[:3], np.cos(pose[3] / 2), 0.0, 0.0, np.sin(pose[3] / 2)])
