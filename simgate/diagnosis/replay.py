"""Send a log's actions to the task's model, and predict each tick's readings from those before it.

A walking robot leaves any open-loop replay within a second. So after each prediction the state is nudged toward the
log. A model with the right fault then needs only small nudges, and predicts well.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import mujoco
import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.diagnosis.channels import Channels, side_by_side
from simgate.diagnosis.observer import UNTRUSTED, Observer
from simgate.diagnosis.request import RobotLog
from simgate.engines.mujoco.class_stepper import ClassStepper
from simgate.engines.mujoco.steered_episode import SavedState, SteeredEpisode
from simgate.engines.task_code import describe_user_error
from simgate.faults.base import Draw, FaultDraw
from simgate.faults.parameters import PARAMETER, VALUE
from simgate.rollout.loop.schedule import FaultSchedule

_LINEARISED_EVERY_TICKS = 10
_START_ROUNDS = 4
_MOST_OBSERVERS = 8
_LIGHT_TOUCH_N = 10.0
_ONLY_SLOT = np.array([0])


@dataclass(frozen=True)
class Commands:
    """What reached the robot."""

    actions: Floats
    """(ticks, action size): the action that arrived in each tick."""
    arrival_steps: Ints
    """(ticks,): the physics step of the tick at which it arrived."""


@dataclass(frozen=True, eq=False)
class Readings:
    """What the sensors measured, once a supposed fault in them has been undone. Each array is (ticks, channels)."""

    values: Floats
    noise: Floats
    """(channels,): the standard deviation of a healthy sensor's noise."""
    is_valid: Bools
    """False where nothing was measured, as in a dropout."""
    faulty_noise: Floats | None = None
    """The standard deviation of any further noise."""
    lag_share: Floats | None = None
    """The share of a tick by which each value is late, if any is."""

    @property
    def whole_noise(self) -> Floats:
        """The standard deviation of each value's noise."""
        further_noise = np.zeros_like(self.values) if self.faulty_noise is None else self.faulty_noise
        return np.hypot(self.noise, further_noise)


@dataclass(frozen=True)
class JointForce:
    """A force on one joint that its model lacks, in the joint's own units."""

    joint: int
    ticks: range
    rest: float
    """The position at which the spring exerts nothing."""
    force: float = 0.0
    stiffness: float = 0.0
    damping: float = 0.0


@dataclass(frozen=True)
class Hypothesis:
    """A supposition about what happened to the robot."""

    commands: Commands
    readings: Readings
    faults: tuple[FaultDraw, ...] = ()
    """The physical faults. Their onsets count from the log's first tick."""
    seed: int = 0
    """It decides what a fault draws for itself, such as a direction."""
    model_factors: Mapping[str, Floats] = field(default_factory=dict)
    """By array of the model: the factor by which this robot differs from it."""
    sees_true_poses: bool = False
    """Whether a faulty encoder misleads only the readings of its joint, and not those of a camera that sees a link."""
    surprise: Floats | None = None
    """(ticks,): the negative log-likelihood of what it supposes anew at each tick, such as a command's delay."""
    joint_force: JointForce | None = None


@dataclass(frozen=True)
class Track:
    """A replay of some ticks of a log."""

    hypothesis: Hypothesis
    ticks: range
    """The ticks whose readings it predicts."""
    predicted: Floats
    """(ticks, channels). It is NaN from where the replay broke off."""
    states: Mapping[int, SavedState]
    """The state at each tick, after its nudge, if the states were kept."""
    error: str = ""
    """Why it broke off, if it did."""

    @cached_property
    def errors(self) -> Floats:
        """What was read less what was predicted, (ticks, channels). It is zero where nothing was read."""
        readings = self.hypothesis.readings
        rows = slice(self.ticks.start, self.ticks.stop)
        return np.where(readings.is_valid[rows], readings.values[rows] - self.predicted, 0.0)


class Replayer:
    """Replays one log under any hypothesis."""

    def __init__(
        self,
        stepper: ClassStepper,
        log: RobotLog,
        channels: Channels,
        parameters: Mapping[str, float],
        show_life: Callable[[], None],
    ) -> None:
        self.stepper = stepper
        self.spec = stepper.spec
        self.log = log
        self.channels = channels
        self.logged = side_by_side(log, self.spec)[:, channels.columns]
        """(ticks, channels)"""
        self.all_ticks = range(len(log.actions))
        self.sent = np.clip(log.actions, self.spec.actions.low, self.spec.actions.high)
        self.model = SteeredEpisode(stepper, Draw(0), {}).model
        self.parameters = parameters
        """The task's parameters that the log shows."""
        self.show_life = show_life
        self._jacobians: dict[int, Floats] = {}
        self._observers: dict[bytes, Observer] = {}

    def run(
        self, hypothesis: Hypothesis, ticks: range | None = None, after: Track | None = None, keep_states: bool = False
    ) -> Track:
        """Replay some ticks, or all. Unless they are the first, it starts from the state that `after` has there."""
        ticks = ticks or self.all_ticks
        predicted = np.full((len(ticks), len(self.channels.columns)), np.nan)
        states = {}
        commands = hypothesis.commands
        error = ""
        try:
            replay = self.start(hypothesis, ticks, after)
            for row, tick in enumerate(ticks):
                if tick:
                    replay.write_faults(tick - 1)
                    replay.episode.run_tick(commands.actions[tick - 1], commands.arrival_steps[tick - 1])
                predicted[row] = replay.predict(tick)
                replay.correct(tick, predicted[row])
                if keep_states:
                    states[tick] = replay.episode.save()
        except Exception as raised:  # A wild guess may lead to a state that the task's code cannot handle.
            error = describe_user_error(raised)
        self.show_life()
        return Track(hypothesis, ticks, predicted, states, error)

    def start(self, hypothesis: Hypothesis, ticks: range, after: Track | None) -> "RunningReplay":
        """Return a replay that is ready to simulate up to the first of the ticks."""
        parameters = [FaultDraw(PARAMETER, name, {VALUE: value}) for name, value in self.parameters.items()]
        schedule = FaultSchedule(self.spec, 1)
        [draw] = schedule.reset(_ONLY_SLOT, [Draw(hypothesis.seed, (*hypothesis.faults, *parameters))])
        episode = SteeredEpisode(self.stepper, draw, hypothesis.model_factors)
        replay = RunningReplay(self, episode, schedule, hypothesis)
        if ticks.start == 0:
            replay.match_first_readings()
            return replay
        assert after
        episode.restore(after.states[min(ticks.start - 1, max(after.states))])  # That replay may have broken off.
        if not any(fault in after.hypothesis.faults for fault in hypothesis.faults):
            episode.leave_level_ground()
        replay.last_truth = episode.peek()[self.channels.columns]
        return replay

    def linearise(self, tick: int, episode: SteeredEpisode) -> None:
        """Measure how the readings depend on the state, if no replay has done so near this tick."""
        block = tick // _LINEARISED_EVERY_TICKS
        if block not in self._jacobians:
            self._jacobians[block] = episode.observation_jacobian()[self.channels.columns]

    def path_m(self, track: Track) -> Floats:
        """Return the x and y of the first free body at each tick whose state a track kept."""
        is_free = self.model.jnt_type == mujoco.mjtJoint.mjJNT_FREE
        address = self.model.jnt_qposadr[is_free][0]
        return np.array([state.qpos(self.model)[address : address + 2] for state in track.states.values()])

    def position_scales(self) -> Floats:
        """Return how much each channel reads for one rad or m. It is zero for a channel that measures a speed."""
        slopes = np.abs(self._jacobians[0][:, : self.model.nv]).max(axis=1)
        return np.where(self.channels.measures_speed, 0.0, slopes)

    def radians_per_unit(self, channel: int) -> float:
        """Return how far a joint turns for one unit of a channel that measures it. It is 0 for a speed."""
        slopes = self._jacobians[0][channel, : self.model.nv]
        slope = float(slopes[np.abs(slopes).argmax()])
        return 0.0 if self.channels.measures_speed[channel] else 1 / slope

    def observer_for(self, readings: Readings) -> Observer:
        """Return the observer for readings with this noise."""
        noise = np.where(readings.is_valid, readings.whole_noise, UNTRUSTED)
        key = noise.tobytes()
        if key not in self._observers:
            if len(self._observers) == _MOST_OBSERVERS:
                self._observers.popitem()
            self._observers[key] = Observer(self.model, self.spec.period_s, noise, self._jacobian_at)
        return self._observers[key]

    def _jacobian_at(self, tick: int) -> Floats:
        return self._jacobians[tick // _LINEARISED_EVERY_TICKS]

    def delayed(self, delay_s: float) -> Commands:
        """Return the logged actions as they arrive after a constant delay. Nothing arrives until it has passed."""
        steps_per_tick = self.stepper.steps_per_tick
        whole_ticks, steps = divmod(round(delay_s / self.spec.period_s * steps_per_tick), steps_per_tick)
        sent_at = np.array(self.all_ticks) - whole_ticks
        return Commands(self.sent[np.maximum(sent_at, 0)], np.where(sent_at < 0, steps_per_tick, steps))


class RunningReplay:
    """A replay that is under way."""

    def __init__(
        self, replayer: Replayer, episode: SteeredEpisode, schedule: FaultSchedule, hypothesis: Hypothesis
    ) -> None:
        self.episode = episode
        self.last_truth: Floats | None = None
        """What a sensor that is not late would have read at the last tick."""
        self._replayer = replayer
        self._schedule = schedule
        self._readings = hypothesis.readings
        self._sees_true_poses = hypothesis.sees_true_poses
        self._is_encoder = np.array([bool(joint) for joint in replayer.channels.joints])
        self._columns = replayer.channels.columns
        self._observer = replayer.observer_for(hypothesis.readings)
        self._contact_forces = episode.data.qfrc_constraint
        self._joint_force = hypothesis.joint_force
        self._own_stiffness = episode.model.jnt_stiffness.copy()
        self._own_damping = episode.model.dof_damping.copy()

    def match_first_readings(self) -> None:
        """Move the task's own start to where the log begins."""
        self._replayer.linearise(0, self.episode)
        for _ in range(_START_ROUNDS):
            errors = self._readings.values[0] - self._read(self.episode.peek)
            self.episode.nudge(self._observer.start_gain() @ errors)
        self.episode.peek()

    def write_faults(self, tick: int) -> None:
        """Put the faults in force that begin, grow or end at this tick."""
        _, draws = self._schedule.scene_changes(_ONLY_SLOT, np.array([tick]))
        if draws:
            self.episode.write_faults(draws[0])
        if self._joint_force:
            self._write_joint_force(self._joint_force, tick)

    def _write_joint_force(self, added: JointForce, tick: int) -> None:
        model = self.episode.model
        dof = model.jnt_dofadr[added.joint]
        share = float(tick in added.ticks)
        # MuJoCo gives a joint one spring, so a steady force moves the added one's rest to where it belongs.
        rest_offset = added.rest - model.qpos_spring[model.jnt_qposadr[added.joint]]
        model.jnt_stiffness[added.joint] = self._own_stiffness[added.joint] + share * added.stiffness
        model.dof_damping[dof] = self._own_damping[dof] + share * added.damping
        self.episode.data.qfrc_applied[dof] = share * (added.force + added.stiffness * rest_offset)

    def predict(self, tick: int) -> Floats:
        """Return what the sensors should read in the present state."""
        self._replayer.linearise(tick, self.episode)
        truth = self._read(self.episode.observe)
        if self._readings.lag_share is None or self.last_truth is None:
            return truth
        return np.asarray(truth + self._readings.lag_share[tick] * (self.last_truth - truth))

    def _read(self, observe: Callable[[], Floats]) -> Floats:
        if not self._sees_true_poses:
            return observe()[self._columns]
        true_poses = self.episode.peek(through_encoders=False)[self._columns]
        return np.where(self._is_encoder, observe()[self._columns], true_poses)

    def correct(self, tick: int, predicted: Floats) -> None:
        """Nudge the state toward the tick's readings."""
        change = self._observer.gain(tick) @ (self._readings.values[tick] - predicted)
        forces = self._contact_forces
        for position in self._replayer.channels.unlocated_dofs:
            # Move the body so that the nudge does no work against its contacts. A foot then stays on the ground.
            change[position] = 0.0
            net_force_n = forces[position]
            work_j = forces @ change[: len(forces)]
            change[position] = -net_force_n * work_j / (net_force_n @ net_force_n + _LIGHT_TOUCH_N**2)
        self.episode.nudge(change)
        if self._readings.lag_share is not None:
            self.last_truth = self.episode.peek()[self._columns]
