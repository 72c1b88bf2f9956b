"""Write episodes' physical values into an Isaac Lab scene. Every task on Isaac Lab gets its faults from here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from simgate.faults.scene_setup import Setup

from .solver import as_view, geoms_of, shape_values, solver

Values = dict[tuple[str, str], torch.Tensor]
"""By quantity and target, (envs, ...)."""
_IMPEDANCE = np.array([0.9, 0.95])


@dataclass(frozen=True)
class SceneBody:
    asset: Any
    index: int


def as_ids(indices: Sequence[int], env: Any) -> torch.Tensor:
    return torch.tensor(indices, dtype=torch.int32, device=env.device)


def geoms_of_asset(env: Any, asset: Any) -> list[int]:
    return geoms_of(env, asset.cfg.prim_path.rpartition("/")[2])


class IsaacFaultWriter:
    """It writes through the assets' own methods where there are any. Each write starts from the values `before`."""

    def __init__(
        self,
        env: Any,
        robot: Any,
        bodies: Mapping[str, SceneBody],
        groups: Mapping[str, list[int]],
        surfaces: Mapping[str, Any],
    ) -> None:
        """`groups` has the robot's joints by group, and `surfaces` the assets whose friction can be set."""
        self._env = env
        self._robot = robot
        self._bodies = bodies
        self._groups = groups
        self._surfaces = surfaces
        self._parts: dict[str, _Part] = {}
        self._in_use: set[tuple[str, str]] = set()
        """The rarer quantities that have been written, and so have to be put back."""
        self.before = self.values()

    def give_priority(self, names: Iterable[str]) -> None:
        """Have these surfaces decide their contacts, which would otherwise take the larger friction of the pair.

        Newton does not hand a shape's priority on to MuJoCo Warp, and all environments share it.
        """
        for name in names:
            priorities = as_view(solver(self._env).mjw_model.geom_priority)
            priorities[geoms_of_asset(self._env, self._surfaces[name])] = priorities.max() + 1

    def make_adjustable(self, name: str, contact_time_s: float) -> None:
        """Let a loose body of one shape change its size and the spring of its contacts too."""
        self._parts[name] = _Part(self._env, name, self._bodies[name].asset, contact_time_s)

    def values(self) -> Values:
        """Copy the values as they are now."""
        values = {("friction", name): self._frictions(name) for name in self._surfaces}
        for name, body in self._bodies.items():
            values["mass", name] = body.asset.data.body_mass.torch[:, [body.index]]
            values["inertia", name] = body.asset.data.body_inertia.torch[:, [body.index]]
            values["centre", name] = body.asset.data.body_com_pos_b.torch[:, [body.index]]
        for name, joints in self._groups.items():
            values["stiffness", name] = self._robot.data.joint_stiffness.torch[:, joints]
            values["effort", name] = self._robot.data.joint_effort_limits.torch[:, joints]
            values["dry friction", name] = self._robot.data.joint_friction_coeff.torch[:, joints]
        return {key: tensor.clone() for key, tensor in values.items()}

    def plain_setup(self, slot: int) -> Setup:
        """Return what faults start from, for a task that makes no setup of its own."""
        setup = Setup()
        for name in self._bodies:
            mass_kg = setup.mass_kg[name] = float(self.before["mass", name][slot])
            moments = self.before["inertia", name][slot].cpu().numpy().reshape(3, 3).diagonal()
            setup.halves[name] = np.sqrt(np.maximum(1.5 * (moments.sum() - 2 * moments) / mass_kg, 0))
        return setup

    def write(self, slots: list[int], setups: Sequence[Setup]) -> None:
        for name in self._bodies:
            self._write_body(name, slots, setups)
        for name in self._groups:
            self._write_joints(name, slots, setups)
        for name in self._surfaces:
            drawn = self._column([setup.friction.get(name, np.nan) for setup in setups])
            self._frictions(name)[slots] = torch.where(drawn.isnan(), self.before["friction", name][slots], drawn)
        for part in self._parts.values():
            part.write(slots, setups)
        if self._surfaces or self._parts:
            from newton import ModelFlags  # Importing Newton any earlier would come before `skip_gradient_kernels`.

            self._env.sim.physics_manager.add_model_change(ModelFlags.SHAPE_PROPERTIES)

    def _write_body(self, name: str, slots: list[int], setups: Sequence[Setup]) -> None:
        asset = self._bodies[name].asset
        place = {"env_ids": as_ids(slots, self._env), "body_ids": as_ids([self._bodies[name].index], self._env)}
        usual_kg = self.before["mass", name][slots]
        drawn_kg = self._column([setup.mass_kg.get(name, np.nan) for setup in setups])
        masses_kg = torch.where(drawn_kg.isnan(), usual_kg, drawn_kg)
        growth = masses_kg / usual_kg * self._column([setup.scale.get(name, 1.0) ** 2 for setup in setups])
        asset.set_masses_index(masses=masses_kg, **place)
        asset.set_inertias_index(inertias=self.before["inertia", name][slots] * growth[..., None], **place)
        if self._needs("centre", name, [setup.mass_centre for setup in setups]):
            shifts = self._vectors([setup.mass_centre.get(name) for setup in setups])
            asset.set_coms_index(coms=self.before["centre", name][slots] + shifts, **place)
        if self._needs("push", name, [setup.push_n for setup in setups]):
            forces = self._vectors([setup.push_n.get(name) for setup in setups])
            asset.permanent_wrench_composer.set_forces_and_torques_index(forces=forces, is_global=True, **place)

    def _write_joints(self, name: str, slots: list[int], setups: Sequence[Setup]) -> None:
        robot = self._robot
        place = {"env_ids": as_ids(slots, self._env), "joint_ids": as_ids(self._groups[name], self._env)}
        efforts = self.before["effort", name][slots]
        gains = self._column([setup.gain_share.get(name, 1.0) for setup in setups])
        shares = self._column([setup.effort_share.get(name, 1.0) for setup in setups])
        robot.write_joint_stiffness_to_sim_index(stiffness=self.before["stiffness", name][slots] * gains, **place)
        robot.write_joint_effort_limit_to_sim_index(limits=efforts * shares, **place)
        if self._needs("dry friction", name, [setup.friction_share for setup in setups]):
            added = efforts * self._column([setup.friction_share.get(name, 0.0) for setup in setups])
            frictions = self.before["dry friction", name][slots] + added
            robot.write_joint_friction_coefficient_to_sim_index(joint_friction_coeff=frictions, **place)

    def _needs(self, quantity: str, name: str, drawn: Iterable[Mapping[str, object]]) -> bool:
        if any(name in by_target for by_target in drawn):
            self._in_use.add((quantity, name))
        return (quantity, name) in self._in_use

    def _frictions(self, name: str) -> Any:
        return shape_values(self._env, self._surfaces[name], "shape_material_mu")

    def _column(self, values: Sequence[float]) -> torch.Tensor:
        return _tensor(values, self._env)[:, None]

    def _vectors(self, vectors: Sequence[Any]) -> torch.Tensor:
        return _tensor([[np.zeros(3) if vector is None else vector] for vector in vectors], self._env)


class _Part:
    def __init__(self, env: Any, name: str, asset: Any, contact_time_s: float) -> None:
        self._env = env
        self._name = name
        self._asset = asset
        self._contact_time_s = contact_time_s
        self._size = self._shapes("shape_scale")[0].clone()
        # Newton does not hand a shape's bounds on to MuJoCo Warp.
        model = solver(env).mjw_model
        self._geoms = geoms_of_asset(env, asset)
        self._bounds = as_view(model.geom_rbound)
        self._radius = self._bounds[0, self._geoms].clone()
        as_view(model.geom_aabb)[:, self._geoms, 1] *= 3  # It only culls, so it may be too large.

    def _shapes(self, attribute: str) -> Any:
        return shape_values(self._env, self._asset, attribute)

    def write(self, slots: list[int], setups: Sequence[Setup]) -> None:
        env = self._env
        springs = [[setup.contact_spring(self._name, self._contact_time_s)] for setup in setups]
        impedances = [[_IMPEDANCE - setup.impedance_loss(self._name)] for setup in setups]
        scales = _tensor([[setup.scale.get(self._name, 1.0)] for setup in setups], env)
        self._shapes("mujoco.solref")[slots] = _tensor(springs, env)
        self._shapes("mujoco.geom_solimp")[slots, :, :2] = _tensor(impedances, env)
        self._shapes("shape_scale")[slots] = self._size * scales[..., None]
        self._bounds[as_ids(slots, env).long()[:, None], self._geoms] = self._radius * scales


def _tensor(values: object, env: Any) -> torch.Tensor:
    return torch.as_tensor(np.ascontiguousarray(values, dtype=np.float32), device=env.device)
