"""Write the faults of surfaces into MuJoCo Warp: their friction, and the spring of their contacts."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from simgate.errors import InputError
from simgate.faults.scene_setup import Setup

from ..solver import as_view, solver
from ..tensors import as_tensor
from .values import tabulate

_DIMENSIONS_WITH_FRICTION = 3
_MIN_IMPEDANCE = 1e-4
_EVERY_GEOM = ""
"""The name under which `Setup`'s formulas get the values of all geoms at once."""


class SurfaceFaults:
    """The geoms that faults can act on. Each tensor has a column for each of them.

    In Newton, all environments share one shape for the ground, but MuJoCo Warp has its values for each. So the faults
    are written there, each time that Newton has handed on its own values, whether for a fault or for the task.
    """

    def __init__(self, env: Any, surfaces: Mapping[str, list[int]]) -> None:
        """Take MuJoCo Warp's ids of each surface's geoms."""
        self._env = env
        self._solver = solver(env)
        self._surfaces = surfaces
        self._geoms = sorted({geom for geoms in surfaces.values() for geom in geoms})
        self._columns = {name: [self._geoms.index(geom) for geom in geoms] for name, geoms in surfaces.items()}
        self._with_priority: set[str] = set()
        # Each is NaN where there is no fault.
        self._frictions = torch.full((env.num_envs, len(self._geoms)), torch.nan, device=env.device)
        self._stiffness_shares = self._frictions.clone()
        self._damping_ratios = self._frictions.clone()
        self._is_in_use = False

    def give_priority(self, names: Collection[str]) -> None:
        """Have these surfaces decide their contacts with all others, in every environment.

        A contact would otherwise take the larger friction of its two sides, and the mean of their springs.
        """
        model = self._solver.mjw_model
        geoms = [geom for name in names for geom in self._surfaces[name]]
        priorities = as_view(model.geom_priority)
        priorities[geoms] = priorities.max() + 1
        dimensions = as_view(model.geom_condim)
        # The solver's buffers were sized for the most dimensions that a geom had.
        dimensions[geoms] = dimensions[geoms].clamp(min=min(_DIMENSIONS_WITH_FRICTION, int(dimensions.max())))
        self._with_priority.update(names)

    def nominal_friction(self, name: str) -> float:
        """Return the lowest coefficient that the surface has with no fault."""
        shapes = as_view(self._solver.mjc_geom_to_newton_shape)[:, self._surfaces[name]]
        return float(as_view(self._solver.model.shape_material_mu)[shapes[shapes >= 0]].min())

    def write(self, slots: torch.Tensor, setups: Sequence[Setup]) -> None:
        """Give each slot the values of its setup, from the next physics step on."""
        from newton import ModelFlags  # Importing Newton any earlier would come before `skip_gradient_kernels`.

        fields = [
            (self._frictions, [setup.friction for setup in setups]),
            (self._stiffness_shares, [setup.stiffness_share for setup in setups]),
            (self._damping_ratios, [setup.damping_ratio for setup in setups]),
        ]
        faulty_names = {name for _, drawn in fields for values in drawn for name in values}
        self._check_priorities(faulty_names)
        if faulty_names and not self._is_in_use:
            self._follow_newtons_updates(ModelFlags.SHAPE_PROPERTIES)
        if not self._is_in_use:
            return
        for values, drawn in fields:
            values[slots] = as_tensor(tabulate(drawn, self._columns, (len(self._geoms),), np.fmin), self._env)
        self._env.sim.physics_manager.add_model_change(ModelFlags.SHAPE_PROPERTIES)

    def _check_priorities(self, faulty_names: set[str]) -> None:
        for name in sorted(faulty_names - self._with_priority):
            raise InputError(
                f"A plug-in's fault changes the contacts of {name}, and this scene was not built for that. "
                f"Give the scenario a `friction` on {name} too."
            )

    def _follow_newtons_updates(self, shape_flag: int) -> None:
        original_notify = self._solver.notify_model_changed

        def notify(flags: int) -> None:
            original_notify(flags)
            if flags & shape_flag:
                self._write_over_newtons_values()

        self._solver.notify_model_changed = notify
        self._is_in_use = True

    def _write_over_newtons_values(self) -> None:
        model = self._solver.mjw_model
        geoms = self._geoms
        frictions = as_view(model.geom_friction)[..., 0]
        frictions[:, geoms] = torch.where(self._frictions.isnan(), frictions[:, geoms], self._frictions)

        springs = as_view(model.geom_solref)
        ratio = springs[:, geoms, 1]
        # MuJoCo raises a time constant to two of its steps, which would hide a fault on a stiffer contact than that.
        time_s = springs[:, geoms, 0].clamp(min=2 * self._env.sim.physics_manager.get_solver_dt())
        shares: Any = self._stiffness_shares.nan_to_num(nan=1.0)
        ratios: Any = torch.where(self._damping_ratios.isnan(), ratio, self._damping_ratios)
        soft = Setup(stiffness_share={_EVERY_GEOM: shares}, damping_ratio={_EVERY_GEOM: ratios})
        faulty_springs = torch.stack(soft.contact_spring(_EVERY_GEOM, time_s, ratio), dim=-1)
        is_nominal = self._stiffness_shares.isnan() & self._damping_ratios.isnan()
        springs[:, geoms] = torch.where(is_nominal[..., None], springs[:, geoms], faulty_springs)

        drawn_ratios: Any = self._damping_ratios.nan_to_num(nan=1.0)
        losses: Any = Setup(damping_ratio={_EVERY_GEOM: drawn_ratios}).impedance_loss(_EVERY_GEOM)
        impedances = as_view(model.geom_solimp)[..., :2]
        impedances[:, geoms] = (impedances[:, geoms] - torch.stack(losses, dim=-1)).clamp(min=_MIN_IMPEDANCE)
