"""Write episodes' physical values into an Isaac Lab scene. Every task on Isaac Lab gets its faults from here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from simgate.faults.scene_setup import Setup

from .solver import as_view, geoms_of_asset, shape_values, solver
from .tensors import as_ids, as_tensor

PhysicalValues = dict[tuple[str, str], torch.Tensor]
"""Tensors of shape (envs, ...), by quantity and target, as in `("mass", "part")`."""
_DEFAULT_IMPEDANCE = np.array([0.9, 0.95])
"""The first two values of MuJoCo's default `solimp`."""


@dataclass(frozen=True)
class SceneBody:
    """One body of a scene: the asset that it belongs to, and its index among that asset's bodies."""

    asset: Any
    index: int


class IsaacFaultWriter:
    """Writes masses, gains, friction and pushes for each environment, through the assets' methods where they have any.

    Each write starts from `base_values`, so faults never build on each other.
    """

    def __init__(
        self,
        env: Any,
        robot: Any,
        bodies: Mapping[str, SceneBody],
        joint_groups: Mapping[str, list[int]],
        surfaces: Mapping[str, Any],
    ) -> None:
        """Take the faults' targets by name. `surfaces` has the assets whose friction can be set."""
        self._env = env
        self._robot = robot
        self._bodies = bodies
        self._joint_groups = joint_groups
        self._surfaces = surfaces
        self._adjustable_parts: dict[str, _AdjustablePart] = {}
        self._ever_drawn: set[tuple[str, str]] = set()
        """The rarer quantities that some episode has drawn, each with its target."""
        self.base_values = self.read_values()

    def give_priority(self, surface_names: Iterable[str]) -> None:
        """Have these surfaces decide their contacts, which would otherwise take the larger friction of the pair.

        Newton does not hand a shape's priority on to MuJoCo Warp, and all environments share it.
        """
        for name in surface_names:
            priorities = as_view(solver(self._env).mjw_model.geom_priority)
            priorities[geoms_of_asset(self._env, self._surfaces[name])] = priorities.max() + 1

    def make_adjustable(self, name: str, contact_time_s: float) -> None:
        """Let faults also change the size of a loose body of one shape, and the spring of its contacts."""
        self._adjustable_parts[name] = _AdjustablePart(self._env, name, self._bodies[name].asset, contact_time_s)

    def read_values(self) -> PhysicalValues:
        """Return a copy of the scene's current values."""
        values = {("friction", name): self._friction_view(name) for name in self._surfaces}
        for name, body in self._bodies.items():
            values["mass", name] = body.asset.data.body_mass.torch[:, [body.index]]
            values["inertia", name] = body.asset.data.body_inertia.torch[:, [body.index]]
            values["centre", name] = body.asset.data.body_com_pos_b.torch[:, [body.index]]
        for name, joints in self._joint_groups.items():
            values["stiffness", name] = self._robot.data.joint_stiffness.torch[:, joints]
            values["effort", name] = self._robot.data.joint_effort_limits.torch[:, joints]
            values["dry friction", name] = self._robot.data.joint_friction_coeff.torch[:, joints]
        return {key: tensor.clone() for key, tensor in values.items()}

    def plain_setup(self, slot: int) -> Setup:
        """Return the setup that faults start from, for a task that makes no setup of its own.

        A body's half sizes are those of a solid box with the same mass and moments of inertia.
        """
        setup = Setup()
        for name in self._bodies:
            mass_kg = float(self.base_values["mass", name][slot])
            inertia = self.base_values["inertia", name][slot].cpu().numpy().reshape(3, 3)
            moments = inertia.diagonal()
            squared_halves = 1.5 * (moments.sum() - 2 * moments) / mass_kg
            setup.mass_kg[name] = mass_kg
            setup.halves[name] = np.sqrt(np.maximum(squared_halves, 0))
        return setup

    def write(self, slots: list[int], setups: Sequence[Setup]) -> None:
        """Give each slot the values of its setup. What a setup leaves out goes back to its base value."""
        for name in self._bodies:
            self._write_body(name, slots, setups)
        for name in self._joint_groups:
            self._write_joints(name, slots, setups)
        for name in self._surfaces:
            self._write_friction(name, slots, setups)
        for part in self._adjustable_parts.values():
            part.write(slots, setups)
        if self._surfaces or self._adjustable_parts:
            from newton import ModelFlags  # Importing Newton any earlier would come before `skip_gradient_kernels`.

            self._env.sim.physics_manager.add_model_change(ModelFlags.SHAPE_PROPERTIES)

    def _write_body(self, name: str, slots: list[int], setups: Sequence[Setup]) -> None:
        body = self._bodies[name]
        selection = {"env_ids": as_ids(slots, self._env), "body_ids": as_ids([body.index], self._env)}

        base_masses_kg = self.base_values["mass", name][slots]
        drawn_masses_kg = self._as_column([setup.mass_kg.get(name, np.nan) for setup in setups])
        masses_kg = torch.where(drawn_masses_kg.isnan(), base_masses_kg, drawn_masses_kg)
        body.asset.set_masses_index(masses=masses_kg, **selection)

        # Inertia grows with the mass, and with the square of the size.
        squared_scales = self._as_column([setup.scale.get(name, 1.0) ** 2 for setup in setups])
        inertia_factors = masses_kg / base_masses_kg * squared_scales
        inertias = self.base_values["inertia", name][slots] * inertia_factors[..., None]
        body.asset.set_inertias_index(inertias=inertias, **selection)

        if self._must_write("centre", name, [setup.mass_centre for setup in setups]):
            shifts = self._as_vectors([setup.mass_centre.get(name) for setup in setups])
            body.asset.set_coms_index(coms=self.base_values["centre", name][slots] + shifts, **selection)
        if self._must_write("push", name, [setup.push_n for setup in setups]):
            forces_n = self._as_vectors([setup.push_n.get(name) for setup in setups])
            wrenches = body.asset.permanent_wrench_composer
            wrenches.set_forces_and_torques_index(forces=forces_n, is_global=True, **selection)

    def _write_joints(self, name: str, slots: list[int], setups: Sequence[Setup]) -> None:
        robot = self._robot
        selection = {"env_ids": as_ids(slots, self._env), "joint_ids": as_ids(self._joint_groups[name], self._env)}

        gain_shares = self._as_column([setup.gain_share.get(name, 1.0) for setup in setups])
        stiffness = self.base_values["stiffness", name][slots] * gain_shares
        robot.write_joint_stiffness_to_sim_index(stiffness=stiffness, **selection)

        base_efforts = self.base_values["effort", name][slots]
        effort_shares = self._as_column([setup.effort_share.get(name, 1.0) for setup in setups])
        robot.write_joint_effort_limit_to_sim_index(limits=base_efforts * effort_shares, **selection)

        if self._must_write("dry friction", name, [setup.friction_share for setup in setups]):
            friction_shares = self._as_column([setup.friction_share.get(name, 0.0) for setup in setups])
            frictions = self.base_values["dry friction", name][slots] + base_efforts * friction_shares
            robot.write_joint_friction_coefficient_to_sim_index(joint_friction_coeff=frictions, **selection)

    def _write_friction(self, name: str, slots: list[int], setups: Sequence[Setup]) -> None:
        base_frictions = self.base_values["friction", name][slots]
        drawn_frictions = self._as_column([setup.friction.get(name, np.nan) for setup in setups])
        self._friction_view(name)[slots] = torch.where(drawn_frictions.isnan(), base_frictions, drawn_frictions)

    def _must_write(self, quantity: str, target: str, drawn: Iterable[Mapping[str, object]]) -> bool:
        """Return whether any episode so far has drawn this rare quantity, since later ones must then put it back."""
        if any(target in values_by_target for values_by_target in drawn):
            self._ever_drawn.add((quantity, target))
        return (quantity, target) in self._ever_drawn

    def _friction_view(self, name: str) -> Any:
        return shape_values(self._env, self._surfaces[name], "shape_material_mu")

    def _as_column(self, values: Sequence[float]) -> torch.Tensor:
        """Return a value for each slot as (slots, 1)."""
        return as_tensor(values, self._env)[:, None]

    def _as_vectors(self, vectors: Sequence[Any]) -> torch.Tensor:
        """Return a vector for each slot as (slots, 1, 3), with zeros in place of None."""
        rows = [np.zeros(3) if vector is None else vector for vector in vectors]
        return as_tensor([[row] for row in rows], self._env)


class _AdjustablePart:
    """A loose body of one shape, whose size and contact softness differ between environments."""

    def __init__(self, env: Any, name: str, asset: Any, contact_time_s: float) -> None:
        self._env = env
        self._name = name
        self._asset = asset
        self._contact_time_s = contact_time_s
        self._base_size = self._shape_view("shape_scale")[0].clone()
        # Newton does not hand a shape's bounds on to MuJoCo Warp, so they are written here.
        model = solver(env).mjw_model
        self._geoms = geoms_of_asset(env, asset)
        self._bounding_radii = as_view(model.geom_rbound)
        self._base_radius = self._bounding_radii[0, self._geoms].clone()
        as_view(model.geom_aabb)[:, self._geoms, 1] *= 3  # The bounding box only culls, so it may be too large.

    def write(self, slots: list[int], setups: Sequence[Setup]) -> None:
        env = self._env
        # Each inner list is the axis of shapes, of which the body has one.
        springs = [[setup.contact_spring(self._name, self._contact_time_s)] for setup in setups]
        impedances = [[_DEFAULT_IMPEDANCE - setup.impedance_loss(self._name)] for setup in setups]
        scales = as_tensor([[setup.scale.get(self._name, 1.0)] for setup in setups], env)

        self._shape_view("mujoco.solref")[slots] = as_tensor(springs, env)
        self._shape_view("mujoco.geom_solimp")[slots, :, :2] = as_tensor(impedances, env)
        self._shape_view("shape_scale")[slots] = self._base_size * scales[..., None]
        slot_column = as_ids(slots, env).long()[:, None]
        self._bounding_radii[slot_column, self._geoms] = self._base_radius * scales

    def _shape_view(self, attribute: str) -> Any:
        return shape_values(self._env, self._asset, attribute)
