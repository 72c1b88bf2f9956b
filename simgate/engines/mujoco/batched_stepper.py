"""Step a batched task. Each slot keeps only its model and its state, and one C call steps them all."""

import copy

import mujoco
import mujoco.rollout
import numpy as np

from simgate.arrays import Floats, Ints
from simgate.engines.drive import Drive
from simgate.engines.mujoco.cameras import Cameras
from simgate.engines.mujoco.faults import MujocoFaultWriter, copy_nominal_arrays
from simgate.engines.mujoco.profiler import disable_profiler_and_log
from simgate.engines.mujoco.scene_model import build_model
from simgate.engines.mujoco.simulation import DIVERGED_ABOVE, Simulation
from simgate.engines.mujoco.targets import FaultTargets
from simgate.engines.mujoco.viewer import camera_looking_from
from simgate.engines.probing import ProbeExtremes
from simgate.engines.slot_errors import SlotErrors
from simgate.faults.base import CAMERA, Draw
from simgate.faults.on_mujoco import MujocoFault
from simgate.faults.scene_setup import Setup
from simgate.tasks.batched_env import Tick
from simgate.tasks.scene import TOOL, BatchedTask, Scene, State, build_tick, physics_steps_per_tick, pose_wxyz, setup_of

_WHOLE_STATE = mujoco.mjtState.mjSTATE_FULLPHYSICS
_SERVOS = int(mujoco.mjtState.mjSTATE_CTRL)
_SERVOS_AND_PUSHES = _SERVOS | int(mujoco.mjtState.mjSTATE_XFRC_APPLIED)


class BatchedStepper:
    """A `MujocoStepper` for a task that is written as functions over the whole batch."""

    def __init__(self, task: BatchedTask, size: int) -> None:
        scene = task.scene
        self.task = task
        self.spec = task.spec
        self.size = size
        self.files: list[str] = []
        self.simulations: dict[int, Simulation] = {}

        self._nominal = build_model(scene)
        targets = _fault_targets(scene, self._nominal)
        self._writer = MujocoFaultWriter(targets, limits_joints=True)
        self._nominal_arrays = copy_nominal_arrays(self._nominal, of_any_fault=True)
        self.cameras = Cameras(targets, {CAMERA: (scene.camera.drawn_px, scene.camera.drawn_px)})
        self._scratch = mujoco.MjData(self._nominal)
        self._runner = mujoco.rollout.Rollout(nthread=0)
        self._drive = Drive(task, size)

        self._joint_count = len(scene.joints)
        self._substeps = physics_steps_per_tick(task)
        self._free_props = [prop.name for prop in scene.props if prop.free]
        self._fixed_poses = {prop.name: np.zeros((size, 7)) for prop in scene.props if not prop.free}
        self._fixed_bodies = {name: self._nominal.body(name).id for name in self._fixed_poses}
        self._felt_contacts = [scene.contacts.index(contact) for contact in scene.felt]

        self.states = np.zeros((size, mujoco.mj_stateSize(self._nominal, _WHOLE_STATE)))
        """By slot: the time, then `qpos`, then `qvel`."""
        self._forces_n = np.zeros((size, len(scene.contacts), self._substeps))
        self._force_vectors_n = np.zeros((size, len(self._felt_contacts), 3))
        self._push_wrenches = np.zeros((size, self._nominal.nbody, 6))
        self._diverged = np.zeros(size, dtype=bool)
        self._is_pushed = np.zeros(size, dtype=bool)
        self._has_direct_faults = np.zeros(size, dtype=bool)
        disable_profiler_and_log()

    def start(self, slot: int, draw: Draw) -> None:
        setup = setup_of(self.task, draw)
        simulation = self._new_simulation(slot, draw)
        self.simulations[slot] = simulation
        slides = np.zeros(len(self.task.scene.slides))
        free_poses = [pose_wxyz(setup.poses[name]) for name in self._free_props]
        qpos = np.concatenate([setup.joint_pos, slides, *free_poses])
        for values in (self.states, self._forces_n, self._force_vectors_n, self._push_wrenches, self._diverged):
            values[slot] = 0
        self.states[slot, 1 : 1 + len(qpos)] = qpos
        for name, body in self._fixed_bodies.items():
            pose = pose_wxyz(setup.poses[name])
            self._fixed_poses[name][slot] = pose
            simulation.model.body_pos[body] = pose[:3]
            simulation.model.body_quat[body] = pose[3:]
        self._drive.reset(slot, setup)
        self._write_faults(slot, setup, draw)

    def _new_simulation(self, slot: int, draw: Draw) -> Simulation:
        """Return a simulation that has data of its own only if the episode has a direct fault.

        The slot's last model is used again, unless it had such a fault, which may have written anything to it.
        """
        last = self.simulations.get(slot)
        model = last.model if last and last.data is None else copy.copy(self._nominal)
        data = None
        if any(issubclass(self.spec.faults[fault.name], MujocoFault) for fault in (*draw.faults, *draw.waiting)):
            data = mujoco.MjData(model)
            disable_profiler_and_log()
        return Simulation(self._writer, self.spec.faults, model, data, draw, nominal=self._nominal_arrays)

    def prepare_read(self, slots: Ints, errors: SlotErrors) -> None:
        """Do nothing, since a batched task is observed when it is read."""

    def change(self, slot: int, draw: Draw) -> None:
        setup = setup_of(self.task, draw)
        self._drive.change(slot, setup)
        self._write_faults(slot, setup, draw)

    def _write_faults(self, slot: int, setup: Setup, draw: Draw) -> None:
        simulation = self.simulations[slot]
        simulation.write_faults(setup, draw)
        simulation.apply_pushes(self._push_wrenches[slot])
        self._is_pushed[slot] = bool(setup.push_n)
        self._has_direct_faults[slot] = simulation.has_direct_faults

    def step(self, slots: Ints, actions: Floats, errors: SlotErrors, extremes: ProbeExtremes) -> None:
        before = self.states[slots]
        joint_pos = before[:, 1 : 1 + self._joint_count]
        targets = self._drive.targets(slots, joint_pos, actions)
        states, forces = self._step_together(slots, before, targets)

        def step_again(slot: int, row: int) -> None:
            self._step_with_direct_faults(slot, targets[row], states[row], forces[row])

        rows = np.flatnonzero(self._has_direct_faults[slots])
        errors.call_for_each(step_again, slots[rows], rows)

        after = states[:, -1]
        self.states[slots] = after
        self._store_forces(slots, forces)
        # After a warning, such as a full contact buffer or a wild acceleration, MuJoCo stops the slot's clock.
        is_on_time = np.abs(after[:, 0] - before[:, 0] - self.spec.period_s) < 1e-6
        is_bounded = (np.abs(after) < DIVERGED_ABOVE).all(axis=1)
        self._diverged[slots] = ~(is_on_time & is_bounded)
        if extremes:
            for row, slot in enumerate(slots.tolist()):
                if slot in extremes and not self._diverged[slot]:
                    self._record_extremes(slot, states[row], extremes)

    def _step_together(self, slots: Ints, before: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """Return the state and the contact forces after each physics step, (slots, steps, width)."""
        is_pushed = self._is_pushed[slots].any()
        controls = targets
        if is_pushed:
            controls = np.column_stack([targets, self._push_wrenches[slots].reshape(len(slots), -1)])
        states = np.empty((len(slots), self._substeps, before.shape[1]))
        forces = np.empty((len(slots), self._substeps, self._nominal.nsensordata))
        # Each call starts the solver cold, so nothing carries over from another slot.
        self._runner.rollout(
            [self.simulations[slot].model for slot in slots.tolist()],
            [self._scratch],
            before,
            np.repeat(controls[:, None], self._substeps, axis=1),
            control_spec=_SERVOS_AND_PUSHES if is_pushed else _SERVOS,
            skip_checks=True,
            nstep=self._substeps,
            state=states,
            sensordata=forces,
        )
        return states, forces

    def _step_with_direct_faults(self, slot: int, targets: Floats, states: Floats, forces: Floats) -> None:
        """Take the slot's tick again a step at a time, and overwrite its `states` and `forces`."""
        simulation = self.simulations[slot]
        data = simulation.data
        mujoco.mj_resetData(simulation.model, data)
        mujoco.mj_setState(simulation.model, data, self.states[slot], _WHOLE_STATE)
        data.ctrl = targets
        data.xfrc_applied = self._push_wrenches[slot]
        mujoco.mj_forward(simulation.model, data)
        data.qacc_warmstart = 0.0
        for step in range(self._substeps):
            simulation.step()
            mujoco.mj_getState(simulation.model, data, states[step], _WHOLE_STATE)
            forces[step] = data.sensordata
        if data.warning.number.any():
            states[-1] = np.nan  # It then counts as diverged.

    def _store_forces(self, slots: Ints, sensor_data: Floats) -> None:
        """Store each contact's force at each step, and each felt contact's mean vector. This spoils `sensor_data`."""
        vectors_n = sensor_data.reshape(len(slots), self._substeps, -1, 3)
        if self._felt_contacts:
            # The sensor gives the force on the prop, and the robot feels the opposite.
            self._force_vectors_n[slots] = -vectors_n[:, :, self._felt_contacts].mean(axis=1)
        squares = np.square(vectors_n, out=vectors_n)
        self._forces_n[slots] = np.sqrt(squares[..., 0] + squares[..., 1] + squares[..., 2]).transpose(0, 2, 1)

    def _record_extremes(self, slot: int, states: Floats, extremes: ProbeExtremes) -> None:
        model = self.simulations[slot].model
        data = self._scratch
        mujoco.mj_resetData(model, data)  # It puts the fixed props where this slot has them.
        for state in states:
            mujoco.mj_setState(model, data, state, _WHOLE_STATE)
            for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_collision, mujoco.mj_comVel):
                stage(model, data)
            extremes.record_mujoco(slot, model, data)

    def read(self, slots: Ints, errors: SlotErrors, extremes: ProbeExtremes) -> Tick:
        state = self._state(slots)
        return build_tick(
            self.task, state, errors=errors, extremes=extremes, loads=lambda: self._drive.loads(slots, state)
        )

    def _state(self, slots: Ints) -> State:
        """Return the slots' state by name, as the task's own functions take it."""
        scene = self.task.scene
        joint_count = self._joint_count
        states = self.states[slots]
        qpos = states[:, 1 : 1 + self._nominal.nq]
        qvel = states[:, 1 + self._nominal.nq :]
        forces_n = self._forces_n[slots]

        # After the joints and the slides, each free prop has 7 values of `qpos` and 6 of `qvel`.
        first_free = joint_count + len(scene.slides)
        poses = {}
        velocities = {}
        for index, name in enumerate(self._free_props):
            pose_at = first_free + 7 * index
            velocity_at = first_free + 6 * index
            poses[name] = qpos[:, pose_at : pose_at + 7]
            velocities[name] = qvel[:, velocity_at : velocity_at + 3]
        for name, fixed_poses in self._fixed_poses.items():
            poses[name] = fixed_poses[slots]

        return State(
            joint_pos=qpos[:, :joint_count],
            joint_vel=qvel[:, :joint_count],
            poses=poses,
            velocities=velocities,
            forces_n={contact: forces_n[:, index] for index, contact in enumerate(scene.contacts)},
            force_vectors_n={contact: self._force_vectors_n[slots, index] for index, contact in enumerate(scene.felt)},
            diverged=self._diverged[slots],
            slides={name: qpos[:, joint_count + index] for index, name in enumerate(scene.slides)},
            scales=self._drive.scales(slots),
            encoder_error=self._drive.encoder_error(slots),
            parameters=self._drive.parameters(slots),
        )

    def posed_data(self, slot: int, state: Floats | None = None) -> mujoco.MjData:
        model = self.simulations[slot].model
        data = self._scratch
        is_fixed = model.body_mocapid >= 0
        if state is None:
            state = self.states[slot, 1:]
        data.qpos = state[: model.nq]
        data.mocap_pos = model.body_pos[is_fixed]
        data.mocap_quat = model.body_quat[is_fixed]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_camlight(model, data)
        return data

    def video_camera(self, slot: int) -> mujoco.MjvCamera:
        return camera_looking_from(self.task.scene.audience.eye, self.task.scene.audience.aim)


def _fault_targets(scene: Scene, model: mujoco.MjModel) -> FaultTargets:
    objects = {prop.name: prop.name for prop in scene.props}
    objects[TOOL] = scene.tool
    actuators = {group: [scene.joints[index].name for index in indices] for group, indices in scene.groups.items()}
    return FaultTargets(model, objects, actuators, cameras=[CAMERA])
