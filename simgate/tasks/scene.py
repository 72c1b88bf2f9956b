"""A batched task as both engines see it: one scene, and pure functions over the state of a batch of episodes."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from simgate.arrays import Bools, Floats, Observations
from simgate.faults.base import Draw, Structure
from simgate.faults.catalogue import apply_physical
from simgate.faults.parameters import parameter_values_of
from simgate.faults.scene_setup import Setup
from simgate.system.hashing import random_stream
from simgate.tasks.batched_env import Measurements, Physics, Tick
from simgate.tasks.causes import Causes
from simgate.tasks.optics import Camera
from simgate.tasks.spec import TaskSpec
from simgate.workspace.versions import Version

ROBOT = "robot"
"""The name of the robot's root body. In a `Contact`, it means all of the robot's links."""
TOOL = "tool"
"""The target by which a fault names the link `Scene.tool`."""


@dataclass(frozen=True)
class Joint:
    """A joint under position control. Its units are rad and N·m for a hinge, or m and N for a slide."""

    name: str
    """The joint's name in the MJCF."""
    group: str
    """The group that a fault of actuation names as its target, such as `arm` or `gripper`."""
    stiffness: float
    """The servo's proportional gain, in N·m/rad or N/m."""
    damping: float
    """The servo's derivative gain, in N·m·s/rad or N·s/m."""
    effort: float
    """The rated torque in N·m, or force in N."""
    armature: float
    """The rotor's inertia as the joint feels it, in kg·m² or kg."""


@dataclass(frozen=True)
class Prop:
    """One rigid body besides the robot. It is fixed, is free, or slides under a servo."""

    name: str
    """The name by which setups, states, contacts and faults refer to it."""
    contents: str
    """The MJCF inside its body element, such as its geoms."""
    spot: tuple[float, float, float]
    """Its nominal position in the world, in m."""
    free: bool = False
    """Whether it moves freely, under gravity and contacts."""
    slide: Joint | None = None
    """The servo that slides it along its own -x from its pose, if it has one."""
    travel_m: float = 1.0
    """How far it can slide."""
    assets: str = ""
    """The MJCF of the meshes that it uses."""

    @property
    def joint(self) -> str:
        """The MJCF of its joint, which is empty for a fixed prop."""
        if self.slide:
            return f'<joint name="{self.slide.name}" type="slide" axis="-1 0 0" range="-0.1 {self.travel_m:g}"/>'
        return "<freejoint/>" if self.free else ""


@dataclass(frozen=True)
class Contact:
    """A body and a prop between which the engine reports the net contact force."""

    body: str
    """The name of a prop or of a link of the robot, or ROBOT for all of its links."""
    prop: str
    """The name of the prop that it touches."""

    def __str__(self) -> str:
        return f"{self.body}/{self.prop}"


@dataclass(frozen=True)
class Solver:
    """The settings of contacts and of the solver, which are the same on every engine."""

    timestep_s: float
    """The length of a physics step. A control tick is a whole number of them."""
    contact_time_s: float
    """The time constant of a critically damped contact."""
    friction: float
    """The sliding friction of every surface that a setup does not name. A contact takes the larger of its pair."""
    integrator: str = "implicitfast"
    """MuJoCo's option `integrator`."""
    cone: str = "elliptic"
    """MuJoCo's option `cone`: the shape of the friction cone."""
    impratio: float = 10.0
    """MuJoCo's option `impratio`: the ratio of frictional to normal impedance. A higher one lets a grip creep less."""
    tolerance: float = 1e-6
    """MuJoCo's option `tolerance`, at which the solver stops iterating."""


@dataclass(frozen=True)
class Scene:
    """The robot, the props and the cameras of a batched task, from which each engine builds its model."""

    robot: str
    """The MJCF of the robot's root body, which is named ROBOT and is fixed to the world."""
    joints: tuple[Joint, ...]
    """The robot's joints, in the order of the MJCF."""
    props: tuple[Prop, ...]
    """All bodies besides the robot."""
    contacts: tuple[Contact, ...]
    """The contacts whose forces the task reads, from `State.forces_n`."""
    solver: Solver
    """The time step, and the settings of contacts."""
    tool: str
    """The link that a push on the tool acts on."""
    camera: Camera
    """The policy's camera. It is rendered only if the spec has `image_px`."""
    audience: Camera
    """The camera that videos are taken from."""
    felt: tuple[Contact, ...] = ()
    """Those of `contacts` whose direction the task needs too, from `State.force_vectors_n`."""

    @cached_property
    def slides(self) -> dict[str, Joint]:
        """The servo of each sliding prop, by the prop's name."""
        return {prop.name: prop.slide for prop in self.props if prop.slide}

    @property
    def groups(self) -> dict[str, list[int]]:
        """The indices in `joints` of each group's joints, by the group's name."""
        groups: dict[str, list[int]] = {}
        for index, joint in enumerate(self.joints):
            groups.setdefault(joint.group, []).append(index)
        return groups


@dataclass(frozen=True)
class State:
    """The physical state of a batch at one control tick. Each array has a row for each slot, which is one episode."""

    joint_pos: Floats
    """The joints' positions, (slots, joints), in rad or m."""
    joint_vel: Floats
    """The joints' velocities, (slots, joints), in rad/s or m/s."""
    poses: Mapping[str, Floats]
    """By prop, (slots, 7): the position in m, then the quaternion as wxyz. A sliding prop's is where it started."""
    velocities: Mapping[str, Floats]
    """By free prop: its linear velocity, (slots, 3), in m/s."""
    forces_n: Mapping[Contact, Floats]
    """By contact: the size of its force at each physics step of the tick, (slots, steps), the newest last."""
    force_vectors_n: Mapping[Contact, Floats]
    """By contact in `Scene.felt`: the tick's mean force on its body, (slots, 3), in the world's frame."""
    diverged: Bools
    """Whether the physics has diverged, (slots,)."""
    slides: Mapping[str, Floats]
    """By sliding prop: how far it has slid, (slots,), in m."""
    scales: Mapping[str, Floats]
    """By free prop: the factor on its lengths, (slots,), which the fault `part_size` sets."""
    encoder_error: Floats
    """What the robot's encoders read, minus the true positions, (slots, joints), in rad or m."""
    parameters: Mapping[str, Floats]
    """By parameter of the spec: the value that each episode drew, (slots,)."""

    def peak_n(self, contacts: Sequence[Contact]) -> Floats:
        """Return the highest force of any of the contacts since the last tick, (slots,)."""
        forces_n = np.stack([self.forces_n[contact] for contact in contacts])  # (contacts, slots, steps)
        peaks_n: Floats = forces_n.max(axis=(0, 2))
        return peaks_n

    def physics(self) -> Physics:
        """Return what a dataset records: each prop's pose, (slots, 7), and each contact's peak force in N, (slots,)."""
        poses = dict(self.poses)
        for name, distance_m in self.slides.items():
            x_of_pose = np.eye(7)[0]
            poses[name] = self.poses[name] - np.outer(distance_m, x_of_pose)
        peaks_n = {str(contact): forces_n.max(axis=1) for contact, forces_n in self.forces_n.items()}
        return poses, peaks_n


class BatchedTask(ABC):
    """A task that is written as functions over arrays, with one row for each episode. It runs on either engine.

    It must keep no state of its own, and no row may depend on another.
    """

    spec: TaskSpec
    """The task's timing, observations and action, and what it monitors."""
    scene: Scene
    """The robot, the props and the cameras."""
    version = Version(1)
    """What identifies a built-in task's behaviour. A workspace task is identified by the hash of its files instead."""
    causes: Causes | None = None
    """The faults among which `simgate expand` searches. By default they are all that the task offers."""

    def built(self, structure: Structure) -> Self:
        """Return a copy for episodes of that structure. Override it to add the props that a fault brings."""
        return copy.copy(self)

    @abstractmethod
    def setup(self, rng: np.random.Generator, parameters: Mapping[str, float]) -> Setup:
        """Draw one episode's start with no fault, given the values of its parameters. Draw only from `rng`."""

    @abstractmethod
    def control(self, joint_pos: Floats, actions: Floats) -> Floats:
        """Return the servos' targets for one tick, (slots, joints), as the robot's own controller would set them.

        `joint_pos` is (slots, joints), in rad or m like the targets. `actions` is (slots, action size).
        """

    @abstractmethod
    def observe(self, state: State) -> Observations:
        """Return each of the spec's observations by name, as (slots, width)."""

    @abstractmethod
    def measure(self, state: State, observations: Observations) -> Measurements:
        """Return what the monitors read. The observations are those that no fault has touched."""

    def metrics(self, state: State, observations: Observations) -> Mapping[str, Floats]:
        """Return the value of each of the spec's metrics at this tick by name, as (slots,)."""
        return {}


def plain_setup(task: BatchedTask, draw: Draw) -> Setup:
    """Return an episode's setup before any fault."""
    parameters = parameter_values_of(draw, task.spec.parameters)
    setup = task.setup(random_stream(draw.seed, "start"), parameters)
    setup.parameters = parameters
    return setup


def setup_of(task: BatchedTask, draw: Draw) -> Setup:
    """Return an episode's setup with its faults. It is drawn anew each time, so nothing carries over from the last."""
    return apply_physical(plain_setup(task, draw), draw, task.spec.faults)


def build_tick(task: BatchedTask, state: State, **tick_fields: Any) -> Tick:
    """Observe and measure a state, and return the tick. `tick_fields` are further fields of `Tick`."""
    truth = task.observe(state)
    observations = truth
    if state.encoder_error.any():
        as_read = replace(state, joint_pos=state.joint_pos + state.encoder_error)
        observations = task.observe(as_read)

    # The positions are in MuJoCo's order, and the joints' velocities follow them.
    free_poses = [state.poses[name] for name in state.velocities]
    physical_state = np.column_stack([state.joint_pos, *state.slides.values(), *free_poses, state.joint_vel])

    measurements = task.measure(state, truth)
    if state.diverged.any():  # The engine's word counts, whatever the task says.
        measurements = replace(measurements, diverged=measurements.diverged | state.diverged)
    metrics = task.metrics(state, truth)
    return Tick(
        observations, measurements, physical_state, truth=truth, metrics=metrics, physics=state.physics, **tick_fields
    )


def physics_steps_per_tick(task: BatchedTask) -> int:
    """Return the number of physics steps in a control tick."""
    return round(task.spec.period_s / task.scene.solver.timestep_s)


def pose_wxyz(pose: Floats) -> Floats:
    """Convert x, y, z and yaw, (4,), to a position and a quaternion as wxyz, (7,)."""
    half_yaw = pose[3] / 2
    return np.array([*pose[:3], np.cos(half_yaw), 0.0, 0.0, np.sin(half_yaw)])
