"""A built-in task on MuJoCo. Each slot has its own copy of the model, and one C call steps them all."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import mujoco
import mujoco.rollout
import numpy as np

from simgate.arrays import Bools, Floats, Ints
from simgate.faults.base import Draw
from simgate.faults.images import Shot
from simgate.rollout.mujoco_model import ModelWriter, build_model
from simgate.rollout.mujoco_profiler import switch_off_profiler
from simgate.rollout.mujoco_view import Viewer
from simgate.rollout.probing import Extremes
from simgate.tasks.drive import Drive
from simgate.tasks.scene import ROBOT, TOOL, BuiltinTask, State, frame, pose_wxyz, setup_of, substeps
from simgate.tasks.seam import Frame

_SERVOS = int(mujoco.mjtState.mjSTATE_CTRL)
_SERVOS_AND_PUSHES = _SERVOS | int(mujoco.mjtState.mjSTATE_XFRC_APPLIED)


class MujocoEnvs:
    def __init__(self, task: BuiltinTask, size: int) -> None:
        self.spec, self.size, self._task = task.spec, size, task
        self._nominal = build_model(task.scene)
        self.models = [copy.copy(self._nominal) for _ in range(size)]
        self._data = mujoco.MjData(self._nominal)
        self._runner = mujoco.rollout.Rollout(nthread=0)
        self._writer, self._drive = ModelWriter(task.scene, self._nominal), Drive(task, size)
        self._joints, self._slides, self._substeps = len(task.scene.joints), list(task.scene.slides), substeps(task)
        self._free = [prop.name for prop in task.scene.props if prop.free]
        self._fixed = {prop.name: np.zeros((size, 7)) for prop in task.scene.props if not prop.free}
        self.states = np.zeros((size, mujoco.mj_stateSize(self._nominal, mujoco.mjtState.mjSTATE_FULLPHYSICS)))
        self._forces_n = np.zeros((size, self._substeps, len(task.scene.contacts)))
        self._felt = [task.scene.contacts.index(contact) for contact in task.scene.felt]
        self._vectors_n = np.zeros((size, len(self._felt), 3))
        self._wrenches = np.zeros((size, self._nominal.nbody, 6))
        self._diverged, self._pushed = np.zeros((2, size), dtype=bool)
        self._extremes = Extremes()
        mujoco.set_mju_user_warning(lambda message: None)  # Or MuJoCo writes a log file. `step` sees every warning.
        switch_off_profiler()

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        self.states[slots], self._forces_n[slots], self._diverged[slots] = 0.0, 0.0, False
        self._vectors_n[slots] = 0.0
        self._extremes.reset(slots.tolist(), draws)
        for slot, draw in zip(slots.tolist(), draws, strict=True):
            setup = setup_of(self._task, draw)
            free = (pose_wxyz(setup.poses[name]) for name in self._free)
            positions = np.concatenate([setup.joint_pos, np.zeros(len(self._slides)), *free])
            self.states[slot, 1 : 1 + len(positions)] = positions
            for name, poses in self._fixed.items():
                poses[slot] = pose_wxyz(setup.poses[name])
            self._drive.reset(slot, setup)
            self._writer.place(self.models[slot], setup)
            self._write_values(slot)

    def change(self, slots: Ints, draws: Sequence[Draw]) -> None:
        for slot, draw in zip(slots.tolist(), draws, strict=True):
            self._drive.change(slot, setup_of(self._task, draw))
            self._write_values(slot)

    def _write_values(self, slot: int) -> None:
        setup = self._drive.setups[slot]
        self._writer.write(self.models[slot], setup, self._data)
        self._wrenches[slot], self._pushed[slot] = 0.0, bool(setup.push_n)
        for name, force_n in setup.push_n.items():
            self._wrenches[slot, self._nominal.body(self._task.scene.tool if name == TOOL else name).id, :3] = force_n

    def step(self, slots: Ints, actions: Floats) -> None:
        before = self.states[slots]
        controls = self._drive.targets(slots, before[:, 1 : 1 + self._joints], actions)
        if pushes := self._pushed[slots].any():
            controls = np.column_stack([controls, self._wrenches[slots].reshape(len(slots), -1)])
        states = np.empty((len(slots), self._substeps, before.shape[1]))
        forces = np.empty((len(slots), self._substeps, self._forces_n.shape[2], 3))
        # Each call starts the solver cold, so nothing carries over from another slot.
        self._runner.rollout(
            [self.models[slot] for slot in slots.tolist()],
            [self._data],
            before,
            np.repeat(controls[:, None], self._substeps, axis=1),
            control_spec=_SERVOS_AND_PUSHES if pushes else _SERVOS,
            skip_checks=True,
            nstep=self._substeps,
            state=states,
            sensordata=forces.reshape(len(slots), self._substeps, -1),
        )
        after = self.states[slots] = states[:, -1]
        if self._felt:
            self._vectors_n[slots] = -forces[:, :, self._felt].mean(axis=1)  # The sensor gives the force on the prop.
        forces *= forces
        self._forces_n[slots] = np.sqrt(forces[..., 0] + forces[..., 1] + forces[..., 2])
        # After a warning, such as a full contact buffer or a wild acceleration, MuJoCo stops the slot's clock.
        on_time = np.abs(after[:, 0] - before[:, 0] - self.spec.period_s) < 1e-6
        self._diverged[slots] = ~(on_time & (np.abs(after) < 1e6).all(axis=1))
        for slot, path in zip(slots.tolist(), states, strict=True) if self._extremes else ():
            if slot in self._extremes and not self._diverged[slot]:
                self._watch(slot, path)

    def _watch(self, slot: int, states: Floats) -> None:
        model, data = self.models[slot], self._data
        mujoco.mj_resetData(model, data)  # It puts the fixed props where this slot has them.
        for state in states:
            mujoco.mj_setState(model, data, state, mujoco.mjtState.mjSTATE_FULLPHYSICS)
            for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_collision, mujoco.mj_comVel):
                stage(model, data)
            self._extremes.note_mujoco(slot, model, data)

    def read(self, slots: Ints) -> Frame:
        states, forces_n, joints = self.states[slots], self._forces_n[slots], self._joints
        positions, velocities = states[:, 1 : 1 + self._nominal.nq], states[:, 1 + self._nominal.nq :]
        poses, speeds = (values[:, joints + len(self._slides) :] for values in (positions, velocities))
        free = {name: poses[:, 7 * i : 7 * i + 7] for i, name in enumerate(self._free)}
        state = State(
            joint_pos=positions[:, :joints],
            joint_vel=velocities[:, :joints],
            poses=free | {name: poses[slots] for name, poses in self._fixed.items()},
            velocities={name: speeds[:, 6 * i : 6 * i + 3] for i, name in enumerate(self._free)},
            forces_n={contact: forces_n[:, :, i] for i, contact in enumerate(self._task.scene.contacts)},
            force_vectors_n={contact: self._vectors_n[slots, i] for i, contact in enumerate(self._task.scene.felt)},
            diverged=self._diverged[slots],
            slides={name: positions[:, joints + i] for i, name in enumerate(self._slides)},
            scales=self._drive.scales(slots),
            encoder_error=self._drive.encoder_error(slots),
        )
        return (
            replace(frame(self._task, state), extremes=self._extremes) if self._extremes else frame(self._task, state)
        )

    @cached_property
    def _viewer(self) -> Viewer:
        side = self._task.scene.camera.drawn_px
        return Viewer(self._nominal, side, side)

    def render(self, slots: Ints, masks: Bools) -> list[Shot]:
        camera, viewer, shots = self._task.scene.camera, self._viewer, []
        for slot, masked in zip(slots.tolist(), masks, strict=True):
            model, shift = self.models[slot], self._drive.setups[slot].camera_shift
            viewer.show(model, self.states[slot, 1 : 1 + model.nq], *camera.pose(shift))
            rgb, depth = viewer.pixels()
            bodies = {prop.name: model.body(prop.name).id for prop in self._task.scene.props if masked}
            origins = {name: viewer.data.xpos[body].copy() for name, body in bodies.items()}
            shown = viewer.survey(model, bodies | {ROBOT: model.body(ROBOT).id})[1] if masked else {}
            shots.append(camera.shot(rgb, depth, shown, origins, shift))
        return shots

    def close(self) -> None:
        self._runner.close()
        if viewer := self.__dict__.pop("_viewer", None):
            viewer.close()
