"""A built-in task on MuJoCo. Each slot has its own copy of the model, and one C call steps them all."""

import copy
from collections.abc import Sequence

import mujoco
import mujoco.rollout
import numpy as np

from simgate.arrays import Floats, Ints
from simgate.faults.base import Draw, Setup
from simgate.tasks.scene import ROBOT, BuiltinTask, Scene, State, frame, pose_wxyz, setup_of, substeps
from simgate.tasks.seam import Frame


def build_model(scene: Scene) -> mujoco.MjModel:
    """The state is time, then the robot's joints, then each free prop, as positions and again as velocities."""
    solver = scene.solver
    props = "".join(
        f'<body name="{prop.name}" childclass="{"free" if prop.free else "fixed"}" '
        f'mocap="{str(not prop.free).lower()}" pos="{" ".join(map(str, prop.spot))}">'
        f"{'<freejoint/>' if prop.free else ''}{prop.contents}</body>"
        for prop in scene.props
    )
    servos = "".join(f'<position joint="{j.name}" kp="{j.stiffness}" kv="{j.damping}"/>' for j in scene.joints)
    sensors = "".join(
        f'<contact {"subtree1" if contact.body == ROBOT else "body1"}="{contact.body}" body2="{contact.prop}" '
        'data="force" reduce="netforce"/>'
        for contact in scene.contacts
    )
    # The robot collides with props and not with itself. A fixed prop collides with what moves.
    model = mujoco.MjModel.from_xml_string(f"""
        <mujoco>
          <compiler angle="radian"/>
          <size memory="1M"/>
          <option timestep="{solver.timestep_s}" integrator="{solver.integrator}" cone="{solver.cone}"
                  impratio="{solver.impratio}" tolerance="{solver.tolerance}">
            <flag autoreset="disable" island="disable"/>
          </option>
          <default>
            <geom friction="{solver.friction}" solref="{solver.contact_time_s} 1" contype="1" conaffinity="0"/>
            <default class="fixed"><geom contype="0" conaffinity="1"/></default>
            <default class="free"><geom contype="1" conaffinity="1"/></default>
          </default>
          <worldbody>{scene.robot}{props}</worldbody>
          <actuator>{servos}</actuator>
          <sensor>{sensors}</sensor>
        </mujoco>""")
    for index, joint in enumerate(scene.joints):
        model.dof_armature[index], model.jnt_actfrclimited[index] = joint.armature, True
    return model


class MujocoEnvs:
    def __init__(self, task: BuiltinTask, size: int) -> None:
        self.spec, self.size, self._task = task.spec, size, task
        self._nominal = build_model(task.scene)
        self.models = [copy.copy(self._nominal) for _ in range(size)]
        self._data = mujoco.MjData(self._nominal)
        self._runner = mujoco.rollout.Rollout(nthread=0)
        self._joints, self._substeps = len(task.scene.joints), substeps(task)
        self._bodies = {prop.name: self._nominal.body(prop.name).id for prop in task.scene.props}
        self._free = [prop.name for prop in task.scene.props if prop.free]
        self._fixed = {prop.name: np.zeros((size, 7)) for prop in task.scene.props if not prop.free}
        self.states = np.zeros((size, mujoco.mj_stateSize(self._nominal, mujoco.mjtState.mjSTATE_FULLPHYSICS)))
        self._forces_n = np.zeros((size, self._substeps, len(task.scene.contacts)))
        self._diverged = np.zeros(size, dtype=bool)
        mujoco.set_mju_user_warning(lambda message: None)  # Or MuJoCo writes a log file. `step` sees every warning.

    def reset(self, slots: Ints, draws: Sequence[Draw]) -> None:
        self.states[slots], self._forces_n[slots], self._diverged[slots] = 0.0, 0.0, False
        for slot, draw in zip(slots, draws, strict=True):
            setup = setup_of(self._task, draw)
            positions = np.concatenate([setup.joint_pos, *(pose_wxyz(setup.poses[name]) for name in self._free)])
            self.states[slot, 1 : 1 + len(positions)] = positions
            model = self.models[slot]
            for name, poses in self._fixed.items():
                pose = poses[slot] = pose_wxyz(setup.poses[name])
                model.body_pos[self._bodies[name]], model.body_quat[self._bodies[name]] = pose[:3], pose[3:]
            self._write_values(model, setup)

    def change(self, slot: int, draw: Draw) -> None:
        self._write_values(self.models[slot], setup_of(self._task, draw))

    def _write_values(self, model: mujoco.MjModel, setup: Setup) -> None:
        for name, mass_kg in setup.mass_kg.items():
            body = self._bodies[name]
            model.body_mass[body] = mass_kg
            model.body_inertia[body] = self._nominal.body_inertia[body] * (mass_kg / self._nominal.body_mass[body])
        for name, friction in setup.friction.items():
            model.geom_friction[model.geom_bodyid == self._bodies[name], 0] = friction
        model.jnt_actfrcrange[: self._joints] = np.outer(self._task.scene.efforts(setup), (-1.0, 1.0))
        mujoco.mj_setConst(model, self._data)

    def step(self, slots: Ints, actions: Floats) -> None:
        before = self.states[slots]
        targets = self._task.control(before[:, 1 : 1 + self._joints], actions)
        states = np.empty((len(slots), self._substeps, before.shape[1]))
        forces = np.empty((len(slots), self._substeps, self._forces_n.shape[2], 3))
        # Each call starts the solver cold, so nothing carries over from another slot.
        self._runner.rollout(
            [self.models[slot] for slot in slots.tolist()],
            [self._data],
            before,
            np.repeat(targets[:, None], self._substeps, axis=1),
            skip_checks=True,
            nstep=self._substeps,
            state=states,
            sensordata=forces.reshape(len(slots), self._substeps, -1),
        )
        after = self.states[slots] = states[:, -1]
        forces *= forces
        self._forces_n[slots] = np.sqrt(forces[..., 0] + forces[..., 1] + forces[..., 2])
        # After a warning, such as a full contact buffer or a wild acceleration, MuJoCo stops the slot's clock.
        on_time = np.abs(after[:, 0] - before[:, 0] - self.spec.period_s) < 1e-6
        self._diverged[slots] = ~(on_time & (np.abs(after) < 1e6).all(axis=1))

    def read(self, slots: Ints) -> Frame:
        states, forces_n, joints = self.states[slots], self._forces_n[slots], self._joints
        positions, velocities = states[:, 1 : 1 + self._nominal.nq], states[:, 1 + self._nominal.nq :]
        free = {name: positions[:, joints + 7 * i : joints + 7 * i + 7] for i, name in enumerate(self._free)}
        state = State(
            joint_pos=positions[:, :joints],
            joint_vel=velocities[:, :joints],
            poses=free | {name: poses[slots] for name, poses in self._fixed.items()},
            velocities={name: velocities[:, joints + 6 * i : joints + 6 * i + 3] for i, name in enumerate(self._free)},
            forces_n={contact: forces_n[:, :, i] for i, contact in enumerate(self._task.scene.contacts)},
            diverged=self._diverged[slots],
        )
        return frame(self._task, state)

    def close(self) -> None:
        self._runner.close()
