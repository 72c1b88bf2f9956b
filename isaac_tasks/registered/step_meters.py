"""Measure the efforts and the contacts at every step of MuJoCo Warp, on its device.

Isaac Lab may take all of a tick's physics steps in one call, and its sensors then miss a short impact.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import mujoco
import mujoco_warp
import numpy as np
import torch
import warp as wp

from simgate.arrays import Ints

from ..solver import as_view, mujoco_bodies, record_graph_again, solver
from . import step_kernels


def _wrap_solver_step(env: Any, measure_step: Callable[..., None]) -> None:
    """Replace the solver's step with `measure_step`, which gets the step itself and then its arguments."""
    mujoco_solver = solver(env)
    original_step = mujoco_solver.step
    mujoco_solver.step = lambda *arguments: measure_step(original_step, *arguments)
    record_graph_again(env)


class JointMeter:
    """The actuators' work and their peak efforts. Both are (slots, joints), and their reader clears them."""

    def __init__(self, env: Any, robot: Any) -> None:
        self._solver = solver(env)
        self._device = env.device
        model = self._solver.mj_model
        is_of_robot = np.isin(model.dof_bodyid, mujoco_bodies(env, robot, robot.body_names))
        is_of_base = model.jnt_type[model.dof_jntid] == mujoco.mjtJoint.mjJNT_FREE
        self._dofs = wp.array(np.flatnonzero(is_of_robot & ~is_of_base), dtype=int, device=env.device)
        self._speeds = wp.zeros_like(self._solver.model.joint_qd)
        self._work_j = wp.zeros((env.num_envs, len(self._dofs)), dtype=float, device=env.device)
        self._peak_efforts = wp.zeros_like(self._work_j)
        self.work_j: torch.Tensor = as_view(self._work_j)
        self.peak_efforts: torch.Tensor = as_view(self._peak_efforts)
        _wrap_solver_step(env, self._measure_step)

    def _measure_step(self, step: Callable[..., None], state: Any, *arguments: Any) -> None:
        wp.copy(self._speeds, state.joint_qd)  # An effort goes with the speed that it was worked out from.
        step(state, *arguments)
        data = self._solver.mjw_data
        step_s = arguments[-1]
        wp.launch(
            step_kernels.add_joint_loads,
            dim=self._work_j.shape,
            inputs=[self._dofs, self._solver.mjc_dof_to_newton_dof, data.qfrc_actuator, data.qfrc_applied],
            outputs=[self._speeds, step_s, self._work_j, self._peak_efforts],
            device=self._device,
        )


@dataclass(frozen=True)
class ContactGroup:
    """The contacts between two sets of geoms."""

    one_side: Sequence[int]
    other_side: Sequence[int]
    by_bodies: bool = False
    """Whether its force is that of the strongest pair of bodies, and not the sum of all."""


class ContactMeter:
    """The normal force of some groups of contacts, by name."""

    def __init__(self, env: Any, groups: Mapping[str, ContactGroup]) -> None:
        self._solver = solver(env)
        self._device = env.device
        self._columns_of: dict[str, slice] = {}
        tables = []
        column_count = 0
        for name, group in groups.items():
            table = _columns_by_geoms(group, self._solver.mj_model.geom_bodyid)
            tables.append(np.where(table >= 0, table + column_count, -1))
            width = max(int(table.max()) + 1, 1)
            self._columns_of[name] = slice(column_count, column_count + width)
            column_count += width

        contact_limit = self._solver.mjw_data.naconmax
        self._tables = wp.array(np.stack(tables), dtype=int, device=env.device)
        self._contact_ids = wp.array(np.arange(contact_limit), dtype=int, device=env.device)
        self._contact_forces = wp.zeros(contact_limit, dtype=wp.spatial_vector, device=env.device)
        self._latest_n = wp.zeros((env.num_envs, column_count), dtype=float, device=env.device)
        self._peaks_n = wp.zeros_like(self._latest_n)
        _wrap_solver_step(env, self._measure_step)

    def latest_n(self, name: str) -> torch.Tensor:
        """Return a group's force in the last physics step, (slots,)."""
        return self._strongest(self._latest_n, name)

    def peak_n(self, name: str) -> torch.Tensor:
        """Return a group's highest force since `clear`, (slots,)."""
        return self._strongest(self._peaks_n, name)

    def clear(self) -> None:
        """Forget all that has been measured."""
        as_view(self._latest_n).zero_()
        as_view(self._peaks_n).zero_()

    def _strongest(self, forces_n: Any, name: str) -> torch.Tensor:
        strongest_n: torch.Tensor = as_view(forces_n)[:, self._columns_of[name]].amax(dim=1).double()
        return strongest_n

    def _measure_step(self, step: Callable[..., None], *arguments: Any) -> None:
        step(*arguments)
        data = self._solver.mjw_data
        with wp.ScopedDevice(self._device):
            mujoco_warp.contact_force(self._solver.mjw_model, data, self._contact_ids, False, self._contact_forces)
            self._latest_n.zero_()
            wp.launch(
                step_kernels.sum_contact_forces,
                dim=len(self._contact_ids),
                inputs=[data.nacon, data.contact.geom, data.contact.worldid, self._contact_forces, self._tables],
                outputs=[self._latest_n],
            )
            wp.launch(step_kernels.keep_peaks, dim=self._peaks_n.shape, inputs=[self._latest_n, self._peaks_n])


def _columns_by_geoms(group: ContactGroup, geom_bodies: Ints) -> Ints:
    """Return, as (geoms, geoms), the column that each pair's force is added to, from 0. A pair outside it has -1."""
    one_side = np.array(group.one_side, dtype=np.intp)[:, None]
    other_side = np.array(group.other_side, dtype=np.intp)[None, :]
    body_pairs = geom_bodies[one_side] * (geom_bodies.max() + 1) + geom_bodies[other_side]
    columns = np.unique(body_pairs, return_inverse=True)[1].reshape(body_pairs.shape) if group.by_bodies else 0
    table = np.full((len(geom_bodies), len(geom_bodies)), -1)
    table[one_side, other_side] = columns
    table[other_side, one_side] = columns
    return table


class SlipMeter:
    """How fast some feet slide over what they touch."""

    def __init__(self, env: Any, feet: Sequence[Sequence[int]]) -> None:
        """Take the geoms of each foot."""
        self._solver = solver(env)
        self._device = env.device
        geom_feet = np.full(self._solver.mj_model.ngeom, -1)
        for foot, geoms in enumerate(feet):
            geom_feet[geoms] = foot
        self._geom_feet = wp.array(geom_feet, dtype=int, device=env.device)
        self._speeds_m_s = wp.zeros((env.num_envs, len(feet)), dtype=float, device=env.device)
        self._counts = wp.zeros_like(self._speeds_m_s)

    def speeds_m_s(self) -> torch.Tensor:
        """Return the mean speed of each foot's contacts in the last physics step, summed over the feet, (slots,)."""
        model = self._solver.mjw_model
        data = self._solver.mjw_data
        contact = data.contact
        self._speeds_m_s.zero_()
        self._counts.zero_()
        contacts = [data.nacon, contact.geom, contact.worldid, contact.efc_address, contact.pos, contact.frame]
        bodies = [model.geom_bodyid, model.body_rootid, data.cvel, data.subtree_com]
        wp.launch(
            step_kernels.sum_sliding_speeds,
            dim=data.naconmax,
            inputs=[*contacts, *bodies, self._geom_feet],
            outputs=[self._speeds_m_s, self._counts],
            device=self._device,
        )
        speeds_m_s: torch.Tensor = (as_view(self._speeds_m_s) / as_view(self._counts).clamp(min=1)).sum(dim=1)
        return speeds_m_s
