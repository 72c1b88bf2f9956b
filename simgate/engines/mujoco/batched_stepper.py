"""Step a batched task. Each slot keeps only its model and its state, and one C call steps them all."""

import copy

import mujoco
import mujoco.rollout
import numpy as np

from simgate.arrays import Floats, Ints
from simgate.engines.drive import Drive
from simgate.engines.mujoco.cameras import Cameras
from simgate.engines.mujoco.faults import MujocoFaultWriter, values_before
from simgate.engines.mujoco.profiler import quieten
from simgate.engines.mujoco.scene_model import build_model
from simgate.engines.mujoco.simulation import Simulation
from simgate.engines.mujoco.targets import FaultTargets
from simgate.engines.mujoco.viewer import looking_from
from simgate.engines.probing import Extremes
from simgate.engines.slot_errors import SlotErrors
from simgate.faults.base import CAMERA, Draw
from simgate.faults.on_mujoco import MujocoFault
from simgate.faults.scene_setup import Setup
from simgate.tasks.batched_env import Tick
from simgate.tasks.scene import TOOL, BatchedTask, State, frame, pose_wxyz, setup_of, substeps

_WHOLE_STATE = mujoco.mjtState.mjSTATE_FULLPHYSICS
_SERVOS = int(mujoco.mjtState.mjSTATE_CTRL)
_SERVOS_AND_PUSHES = _SERVOS | int(mujoco.mjtState.mjSTATE_XFRC_APPLIED)


class BatchedStepper:
    def __init__(self, task: BatchedTask, size: int) -> None:
        scene = task.scene
        self.spec = task.spec
        self.size = size
        self.files: list[str] = []
        self.task = task
        self._nominal = build_model(scene)
        objects = {prop.name: prop.name for prop in scene.props} | {TOOL: scene.tool}
        groups = {name: [scene.joints[place].name for place in places] for name, places in scene.groups.items()}
        targets = FaultTargets(self._nominal, objects, groups, [CAMERA])
        self._writer = MujocoFaultWriter(targets, limits_joints=True)
        self._before = values_before(self._nominal, of_any_fault=True)
        self.cameras = Cameras(targets, {CAMERA: (scene.camera.drawn_px, scene.camera.drawn_px)})
        self.worlds: dict[int, Simulation] = {}
        self._scratch = mujoco.MjData(self._nominal)
        self._runner = mujoco.rollout.Rollout(nthread=0)
        self._drive = Drive(task, size)
        self._joints = len(scene.joints)
        self._substeps = substeps(task)
        self._free = [prop.name for prop in scene.props if prop.free]
        self._fixed = {prop.name: np.zeros((size, 7)) for prop in scene.props if not prop.free}
        self._fixed_bodies = {name: self._nominal.body(name).id for name in self._fixed}
        self._felt = [scene.contacts.index(contact) for contact in scene.felt]
        self.states = np.zeros((size, mujoco.mj_stateSize(self._nominal, _WHOLE_STATE)))
        self._forces_n = np.zeros((size, len(scene.contacts), self._substeps))
        self._vectors_n = np.zeros((size, len(self._felt), 3))
        self._wrenches = np.zeros((size, self._nominal.nbody, 6))
        self._diverged = np.zeros(size, dtype=bool)
        self._is_pushed = np.zeros(size, dtype=bool)
        self._has_direct_faults = np.zeros(size, dtype=bool)
        quieten()

    def start(self, slot: int, draw: Draw) -> None:
        setup = setup_of(self.task, draw)
        world = self.worlds[slot] = self._new_world(slot, draw)
        free = (pose_wxyz(setup.poses[name]) for name in self._free)
        positions = np.concatenate([setup.joint_pos, np.zeros(len(self.task.scene.slides)), *free])
        for values in (self.states, self._forces_n, self._vectors_n, self._wrenches, self._diverged):
            values[slot] = 0
        self.states[slot, 1 : 1 + len(positions)] = positions
        for name, body in self._fixed_bodies.items():
            pose = self._fixed[name][slot] = pose_wxyz(setup.poses[name])
            world.model.body_pos[body] = pose[:3]
            world.model.body_quat[body] = pose[3:]
        self._drive.reset(slot, setup)
        self._write(slot, setup, draw)

    def _new_world(self, slot: int, draw: Draw) -> Simulation:
        """The slot's last model serves again, unless a fault may have written anything to it."""
        last = self.worlds.get(slot)
        model = last.model if last and last.data is None else copy.copy(self._nominal)
        data = None
        if any(issubclass(self.spec.faults[fault.name], MujocoFault) for fault in (*draw.faults, *draw.waiting)):
            data = mujoco.MjData(model)
            quieten()
        return Simulation(self._writer, self.spec.faults, model, data, draw, before=self._before)

    def take(self, slots: Ints, errors: SlotErrors) -> None:
        """A batched task is observed when it is read."""

    def change(self, slot: int, draw: Draw) -> None:
        setup = setup_of(self.task, draw)
        self._drive.change(slot, setup)
        self._write(slot, setup, draw)

    def _write(self, slot: int, setup: Setup, draw: Draw) -> None:
        world = self.worlds[slot]
        world.write(setup, draw)
        world.apply_pushes(self._wrenches[slot])
        self._is_pushed[slot] = bool(setup.push_n)
        self._has_direct_faults[slot] = world.has_direct_faults

    def step(self, slots: Ints, actions: Floats, errors: SlotErrors, extremes: Extremes) -> None:
        before = self.states[slots]
        targets = self._drive.targets(slots, before[:, 1 : 1 + self._joints], actions)
        states, forces = self._step_together(slots, before, targets)
        rows = np.flatnonzero(self._has_direct_faults[slots])
        errors.call_for_each(
            lambda slot, row: self._step_alone(slot, targets[row], states[row], forces[row]), slots[rows], rows
        )
        after = self.states[slots] = states[:, -1]
        forces = forces.reshape(len(slots), self._substeps, -1, 3)
        if self._felt:
            self._vectors_n[slots] = -forces[:, :, self._felt].mean(axis=1)  # The sensor gives the force on the prop.
        forces *= forces
        self._forces_n[slots] = np.sqrt(forces[..., 0] + forces[..., 1] + forces[..., 2]).transpose(0, 2, 1)
        # After a warning, such as a full contact buffer or a wild acceleration, MuJoCo stops the slot's clock.
        on_time = np.abs(after[:, 0] - before[:, 0] - self.spec.period_s) < 1e-6
        self._diverged[slots] = ~(on_time & (np.abs(after) < 1e6).all(axis=1))
        for row, slot in enumerate(slots.tolist()) if extremes else ():
            if slot in extremes and not self._diverged[slot]:
                self._note_extremes(slot, states[row], extremes)

    def _step_together(self, slots: Ints, before: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """Return the state and the contact forces after each physics step, (slots, steps, width)."""
        is_pushed = self._is_pushed[slots].any()
        controls = np.column_stack([targets, self._wrenches[slots].reshape(len(slots), -1)]) if is_pushed else targets
        states = np.empty((len(slots), self._substeps, before.shape[1]))
        forces = np.empty((len(slots), self._substeps, self._nominal.nsensordata))
        # Each call starts the solver cold, so nothing carries over from another slot.
        self._runner.rollout(
            [self.worlds[slot].model for slot in slots.tolist()],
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

    def _step_alone(self, slot: int, targets: Floats, states: Floats, forces: Floats) -> None:
        """Take the slot's tick again with its direct faults, and fill in its `states` and `forces`."""
        world = self.worlds[slot]
        data = world.data
        mujoco.mj_resetData(world.model, data)
        mujoco.mj_setState(world.model, data, self.states[slot], _WHOLE_STATE)
        data.ctrl = targets
        data.xfrc_applied = self._wrenches[slot]
        mujoco.mj_forward(world.model, data)
        data.qacc_warmstart = 0.0
        for step in range(self._substeps):
            world.step()
            mujoco.mj_getState(world.model, data, states[step], _WHOLE_STATE)
            forces[step] = data.sensordata
        if data.warning.number.any():
            states[-1] = np.nan

    def _note_extremes(self, slot: int, states: Floats, extremes: Extremes) -> None:
        model = self.worlds[slot].model
        data = self._scratch
        mujoco.mj_resetData(model, data)  # It puts the fixed props where this slot has them.
        for state in states:
            mujoco.mj_setState(model, data, state, _WHOLE_STATE)
            for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_collision, mujoco.mj_comVel):
                stage(model, data)
            extremes.note_mujoco(slot, model, data)

    def read(self, slots: Ints, errors: SlotErrors, extremes: Extremes) -> Tick:
        scene = self.task.scene
        joints = self._joints
        states = self.states[slots]
        forces_n = self._forces_n[slots]
        positions = states[:, 1 : 1 + self._nominal.nq]
        velocities = states[:, 1 + self._nominal.nq :]
        first = joints + len(scene.slides)
        free = {name: positions[:, first + 7 * i :][:, :7] for i, name in enumerate(self._free)}
        state = State(
            joint_pos=positions[:, :joints],
            joint_vel=velocities[:, :joints],
            poses=free | {name: poses[slots] for name, poses in self._fixed.items()},
            velocities={name: velocities[:, first + 6 * i :][:, :3] for i, name in enumerate(self._free)},
            forces_n={contact: forces_n[:, i] for i, contact in enumerate(scene.contacts)},
            force_vectors_n={contact: self._vectors_n[slots, i] for i, contact in enumerate(scene.felt)},
            diverged=self._diverged[slots],
            slides={name: positions[:, joints + i] for i, name in enumerate(scene.slides)},
            scales=self._drive.scales(slots),
            encoder_error=self._drive.encoder_error(slots),
            parameters=self._drive.parameters(slots),
        )
        return frame(self.task, state, errors=errors, extremes=extremes, loads=lambda: self._drive.loads(slots, state))

    def posed(self, slot: int, state: Floats | None = None) -> mujoco.MjData:
        model = self.worlds[slot].model
        data = self._scratch
        is_fixed = model.body_mocapid >= 0
        data.qpos = (self.states[slot, 1:] if state is None else state)[: model.nq]
        data.mocap_pos = model.body_pos[is_fixed]
        data.mocap_quat = model.body_quat[is_fixed]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_camlight(model, data)
        return data

    def audience(self, slot: int) -> mujoco.MjvCamera:
        return looking_from(self.task.scene.audience.eye, self.task.scene.audience.aim)
