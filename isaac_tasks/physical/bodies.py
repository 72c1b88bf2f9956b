"""Write the faults of bodies: their mass, their centre of mass, and pushes. These work on every back end."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from simgate.faults.scene_setup import Setup

from ..tensors import as_ids, as_tensor
from .values import FaultedValues, tabulate

_QUATERNION_WIDTH = 4


class BodyFaults:
    """The bodies of one asset that faults can act on. Each tensor has a column for each of those bodies."""

    def __init__(self, env: Any, asset: Any, body_indices: Mapping[str, int]) -> None:
        """Take each target's index among the asset's bodies. Several targets may name the same body."""
        self._env = env
        self._asset = asset
        bodies = sorted(set(body_indices.values()))
        self._body_count = len(bodies)
        self.columns = {name: [bodies.index(index)] for name, index in body_indices.items()}
        body_ids = as_ids(bodies, env)
        self._body_ids = body_ids

        self.masses_kg = FaultedValues(
            lambda: asset.data.body_mass.torch[:, body_ids],
            lambda values, env_ids: asset.set_masses_index(masses=values, env_ids=env_ids, body_ids=body_ids),
        )
        self.inertias = FaultedValues(
            lambda: asset.data.body_inertia.torch[:, body_ids],
            lambda values, env_ids: asset.set_inertias_index(inertias=values, env_ids=env_ids, body_ids=body_ids),
        )
        self._centre_poses = FaultedValues(
            lambda: asset.data.body_com_pose_b.torch[:, body_ids],
            lambda values, env_ids: asset.set_coms_index(coms=values, env_ids=env_ids, body_ids=body_ids),
        )
        self.faulted_values = [self.masses_kg, self.inertias, self._centre_poses]
        self._pushes_n = torch.zeros((env.num_envs, len(bodies), 3), device=env.device)
        self._is_pushing = False

    def write(self, slots: torch.Tensor, setups: Sequence[Setup]) -> None:
        """Give each slot the values of its setup."""
        masses_kg = [setup.mass_kg for setup in setups]
        if any(masses_kg) or self.masses_kg.has_faults:
            self._write_masses(slots, masses_kg, [setup.scale for setup in setups])

        shifts_m = [setup.mass_centre for setup in setups]
        if any(shifts_m) or self._centre_poses.has_faults:
            offsets = torch.nn.functional.pad(self._summed_vectors(shifts_m), (0, _QUATERNION_WIDTH))
            self._centre_poses.set(slots, offsets=offsets)

        pushes_n = [setup.push_n for setup in setups]
        if not self._is_pushing and any(target in self.columns for pushes in pushes_n for target in pushes):
            self._start_pushing()
        if self._is_pushing:
            self._pushes_n[slots] = self._summed_vectors(pushes_n)

    def _write_masses(
        self, slots: torch.Tensor, masses_kg: Sequence[Mapping[str, float]], scales: Sequence[Mapping[str, float]]
    ) -> None:
        row_shape = (self._body_count,)
        drawn_kg = as_tensor(tabulate(masses_kg, self.columns, row_shape, np.fmax), self._env)
        mass_factors = (drawn_kg / self.masses_kg.base()[slots]).nan_to_num(nan=1.0)
        self.masses_kg.set(slots, scales=drawn_kg.isnan().float(), offsets=drawn_kg.nan_to_num())

        # Inertia grows with the mass, and with the square of the size.
        squared_scales = as_tensor(tabulate(scales, self.columns, row_shape, np.multiply) ** 2, self._env)
        self.inertias.set(slots, scales=(mass_factors * squared_scales)[..., None])

    def _summed_vectors(self, vectors: Sequence[Mapping[str, Any]]) -> torch.Tensor:
        return as_tensor(tabulate(vectors, self.columns, (self._body_count, 3), np.add), self._env)

    def _start_pushing(self) -> None:
        """Add the pushes to each physics step from now on.

        They cannot be permanent wrenches. To set one of those clears all others, so the task and the faults would
        cancel each other.
        """
        asset = self._asset
        original_write = asset.write_data_to_sim

        def push_and_write() -> None:
            wrenches = asset.instantaneous_wrench_composer
            wrenches.add_forces_and_torques_index(forces=self._pushes_n, body_ids=self._body_ids, is_global=True)
            original_write()

        asset.write_data_to_sim = push_and_write
        self._is_pushing = True
