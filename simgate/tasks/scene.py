"""A built-in task as both engines see it: one model, and pure functions over its state."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from simgate.arrays import Bools, Floats, Observations
from simgate.faults.base import Draw, Setup
from simgate.faults.catalogue import apply_physical
from simgate.hashing import stream
from simgate.tasks.seam import Frame, Measurements, TaskSpec

ROBOT = "robot"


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
    """One rigid body beside the robot. Only a free prop is moved by physics."""

    name: str
    contents: str
    """The MJCF inside its body element."""
    spot: tuple[float, float, float]
    free: bool = False


@dataclass(frozen=True)
class Contact:
    """The net force between a body and a prop. `body` is a prop, a link of the robot, or ROBOT for all its links."""

    body: str
    prop: str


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

    def efforts(self, setup: Setup) -> list[float]:
        return [joint.effort * setup.effort_share[joint.group] for joint in self.joints]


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
    diverged: Bools


class BuiltinTask(Protocol):
    spec: TaskSpec
    scene: Scene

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
    observations = task.observe(state)
    physical = np.concatenate([state.joint_pos, state.joint_vel, *(state.poses[n] for n in state.velocities)], axis=1)
    return Frame(observations, task.measure(state, observations), physical)


def substeps(task: BuiltinTask) -> int:
    return round(task.spec.period_s / task.scene.solver.timestep_s)


def pose_wxyz(pose: Floats) -> Floats:
    """From x, y, z and yaw to a position and a quaternion."""
    return np.array([*pose[:3], np.cos(pose[3] / 2), 0.0, 0.0, np.sin(pose[3] / 2)])
