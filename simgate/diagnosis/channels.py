"""Find the logged values that measure the robot's state. A replay is steered by these, and compared with them."""

from dataclasses import dataclass

import mujoco
import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.diagnosis.request import RobotLog
from simgate.engines.mujoco.class_stepper import ClassStepper
from simgate.engines.mujoco.steered_episode import SteeredEpisode
from simgate.faults.base import Draw, FaultDraw
from simgate.faults.parameters import PARAMETER, VALUE
from simgate.tasks.spec import TaskSpec

_NEGLIGIBLE = 1e-6
_SHAKE = 0.05
"""The state is moved by about this much before it is probed, since at rest some readings have no slope."""
_OTHER_SEEDS = (1, 2, 3)


@dataclass(frozen=True)
class Channels:
    """The observed values that follow from the robot's state, and that the log has. Each array is (channels,)."""

    columns: Ints
    """Where each lies among all of the task's observed values."""
    signals: list[str]
    """The observation that each belongs to."""
    indices: Ints
    """Each one's index in its observation."""
    joints: list[str]
    """The hinge or slide that each measures. It is empty for one that measures none, or several."""
    measures_speed: Bools
    sees_links: bool
    """Whether any channel depends on the angles of several joints, as the position of a tool does."""
    unlocated_dofs: list[slice]
    """The three degrees of freedom of each free body whose position no channel measures, such as a walker's trunk."""

    def name(self, channel: int) -> str:
        """Return a name such as `gyro[1]`."""
        return f"{self.signals[channel]}[{self.indices[channel]}]"

    def label(self, channel: int) -> str:
        """Return its name, with the joint that it measures if it measures one."""
        joint = self.joints[channel]
        return f"{self.name(channel)} ({joint})" if joint else self.name(channel)

    def kinds(self) -> list[Ints]:
        """Return the sets of channels that come from sensors of one kind, and so have like noise."""
        kinds = list(zip(self.signals, self.measures_speed.tolist(), map(bool, self.joints), strict=True))
        return [np.flatnonzero([other == kind for other in kinds]) for kind in dict.fromkeys(kinds)]

    def parts(self) -> dict[str, Ints]:
        """Return the channels of each joint, and those of each observation that measure no single joint."""
        owners = [joint or signal for joint, signal in zip(self.joints, self.signals, strict=True)]
        return {name: np.flatnonzero([owner == name for owner in owners]) for name in dict.fromkeys(owners)}

    def of_signal(self, signal: str) -> Ints:
        """Return the channels of one observation."""
        return np.flatnonzero([name == signal for name in self.signals])


def side_by_side(log: RobotLog, spec: TaskSpec) -> Floats:
    """Return all of the task's observations as one table, (ticks, values). Those that the log lacks are NaN."""
    ticks = len(log.actions)
    missing = {name: np.full((ticks, width), np.nan) for name, width in spec.observations.items()}
    return np.hstack([log.observations.get(name, blank) for name, blank in missing.items()])


def find_channels(stepper: ClassStepper, log: RobotLog) -> Channels:
    """Probe the task's observations, to see which values depend on the state, and on nothing that is hidden."""
    spec = stepper.spec
    episode = SteeredEpisode(stepper, Draw(0), {})
    dofs = episode.model.nv
    episode.nudge(_SHAKE * np.random.default_rng(0).standard_normal(2 * dofs))
    depends_on = np.abs(episode.observation_jacobian()) > _NEGLIGIBLE
    signals = [name for name, width in spec.observations.items() for _ in range(width)]
    indices = np.concatenate([np.arange(width) for width in spec.observations.values()])

    is_logged = np.isfinite(side_by_side(log, spec)).all(axis=0)
    columns = np.flatnonzero(is_logged & depends_on.any(axis=1) & ~_depends_on_seed(stepper, episode))
    moved_by = depends_on[columns, :dofs] | depends_on[columns, dofs:]
    free_dofs = episode.model.jnt_dofadr[episode.model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
    is_joint = episode.model.jnt_type[episode.model.dof_jntid] != mujoco.mjtJoint.mjJNT_FREE
    positions = [slice(first, first + 3) for first in free_dofs]
    return Channels(
        columns=columns,
        signals=[signals[column] for column in columns],
        indices=indices[columns],
        joints=[_only_joint(episode.model, np.flatnonzero(row)) for row in moved_by],
        measures_speed=depends_on[columns, dofs:].any(axis=1),
        sees_links=bool((depends_on[columns, :dofs][:, is_joint].sum(axis=1) > 1).any()),
        unlocated_dofs=[position for position in positions if not depends_on[columns, position].any()],
    )


def _depends_on_seed(stepper: ClassStepper, episode: SteeredEpisode) -> Bools:
    """Return which observed values depend on something that an episode draws, such as a goal, and a log lacks.

    The noise that some tasks add to their own observations does not count.
    """
    reference = episode.peek()
    own_noise = np.ptp([episode.observe() for _ in range(8)], axis=0)
    differences = []
    for seed in _OTHER_SEEDS:
        other = SteeredEpisode(stepper, Draw(seed), {})
        other.data.qpos = episode.data.qpos
        other.data.qvel = episode.data.qvel
        differences.append(np.abs(other.peek() - reference))
    return np.asarray(np.max(differences, axis=0) > 3 * own_noise + _NEGLIGIBLE)


def _only_joint(model: mujoco.MjModel, dofs: Ints) -> str:
    joints = set(model.dof_jntid[dofs].tolist())
    if len(joints) != 1:
        return ""
    joint = model.joint(joints.pop())
    return "" if joint.type[0] == mujoco.mjtJoint.mjJNT_FREE else str(joint.name)


def shown_parameters(stepper: ClassStepper, log: RobotLog, channels: Channels) -> dict[str, float]:
    """Return the value of each of the task's parameters that the log shows, such as a commanded speed."""
    spec = stepper.spec
    logged = np.median(side_by_side(log, spec), axis=0)
    is_usable = np.isfinite(logged)
    is_usable[channels.columns] = False
    at_defaults = SteeredEpisode(stepper, Draw(0), {}).peek()

    values = {}
    for name, parameter in spec.parameters.items():
        other_value = parameter.high if parameter.high != parameter.default else parameter.low
        if other_value == parameter.default:
            continue
        draw = Draw(0, (FaultDraw(PARAMETER, name, {VALUE: other_value}),))
        change = SteeredEpisode(stepper, draw, {}).peek() - at_defaults
        is_moved = is_usable & (np.abs(change) > _NEGLIGIBLE)
        if is_moved.any():
            share = np.median((logged - at_defaults)[is_moved] / change[is_moved])
            value = parameter.default + share * (other_value - parameter.default)
            values[name] = float(f"{np.clip(value, parameter.low, parameter.high):.3g}")
    return values
