"""Have each episode's seed decide what Isaac Lab would fix for each slot: its terrain and its variant of assets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from simgate.arrays import Floats, Ints
from simgate.engines.global_generators import BUILD_SEED, seeded_globals
from simgate.system.hashing import derive_seed

from .calls import SeededCalls

_SEED_RANGE = 2**63
_TRAINING_SLOTS = 1 << 16
"""A scene of this size has every variant that the task ever trains with."""


class TooFewSlots(Exception):
    """The scene has more variants than slots."""

    def __init__(self, variant_count: int) -> None:
        self.variant_count = variant_count


class AssetVariants:
    """The combinations of assets that the slots of a scene are built with.

    A slot cannot change its assets. So every variant gets some slots, each seed draws a variant by the task's own
    weights, and its episode runs in a slot of that variant.
    """

    def __init__(self, config: Any) -> None:
        """Take over the way in which the scene of this configuration is shared out among the variants."""
        self._weights: Floats | None = None
        self._scene_config = config.scene
        clone_config = getattr(config.scene, "clone_cfg", None)
        if clone_config is not None:
            self._own_strategy = clone_config.clone_strategy
            # Isaac Lab makes deep copies of its configuration. Those would copy this object along with its method.
            clone_config.clone_strategy = lambda weights, slot_count: self._share_out(weights, slot_count)

    def _share_out(self, weights: Floats, slot_count: int) -> Ints:
        """Return a variant for each slot. The task's own layout is kept if it has every variant that training has."""
        with seeded_globals(BUILD_SEED):
            possible = np.unique(self._own_strategy(weights, _TRAINING_SLOTS))
        self._weights = np.where(np.isin(np.arange(len(weights)), possible), weights, 0.0)
        own_layout: Ints = self._own_strategy(weights, slot_count)
        if np.array_equal(np.unique(own_layout), possible):
            return own_layout

        spare_count = slot_count - len(possible)
        if spare_count < 0:
            raise TooFewSlots(len(possible))
        spare = _weighted_choices(self._weights, (np.arange(spare_count) + 0.5) / max(spare_count, 1))
        return np.sort(np.concatenate([possible, spare]))

    def attach(self, env: Any) -> None:
        """Find out which variant each slot was built as."""
        plan = getattr(env.scene, "clone_plan", None)
        built_as = np.asarray(plan.topology.world_prototype_layout) if plan else np.zeros(env.num_envs, np.intp)
        self.recorded: dict[str, torch.Tensor] = {}
        """Each slot's variant under the name `variant`, if there are several."""
        if built_as.min() != built_as.max():
            self.recorded["variant"] = torch.tensor(built_as, dtype=torch.float64, device=env.device)

        was_shared_out = self._weights is not None
        self.slot_variants: Ints = built_as.astype(np.intp) if was_shared_out else np.zeros(env.num_envs, np.intp)
        self.are_fixed_by_slot = not was_shared_out and (bool(self.recorded) or self._spawns_several_assets())
        """Whether the slots differ in a way that no seed can choose, as on Isaac Lab 2."""

    def _spawns_several_assets(self) -> bool:
        spawners = [getattr(entity, "spawn", None) for entity in vars(self._scene_config).values()]
        return any(type(spawner).__name__.startswith("Multi") for spawner in spawners)

    def of_seeds(self, seeds: Sequence[int]) -> Ints:
        """Return the variant that each seed draws."""
        if self._weights is None or not self.recorded:
            return np.full(len(seeds), self.slot_variants[0])
        fractions = np.array([derive_seed(seed, "variant") / _SEED_RANGE for seed in seeds])
        return _weighted_choices(self._weights, fractions)


def _weighted_choices(weights: Floats, fractions: Floats) -> Ints:
    """Return the index that each fraction falls on, when the weights are laid end to end from 0 to 1."""
    ends = np.cumsum(weights)
    last_possible = np.flatnonzero(weights > 0)[-1]
    choices: Ints = np.minimum(np.searchsorted(ends, fractions * ends[-1], side="right"), last_possible)
    return choices


class Terrain:
    """The tile of a generated terrain that each episode starts on. Rows are difficulties, and columns are kinds."""

    def __init__(self, env: Any) -> None:
        from isaaclab.terrains import TerrainImporter

        # A direct task may keep its terrain to itself.
        candidates = [env.scene.terrain, *vars(env).values()]
        self._importer: Any = next((value for value in candidates if isinstance(value, TerrainImporter)), None)
        self._has_tiles = self._importer is not None and self._importer.terrain_origins is not None
        is_uneven = self._importer is not None and self._importer.cfg.terrain_type != "plane"
        self.is_fixed_by_slot = is_uneven and not self._has_tiles
        """Whether each slot stands on a place of its own, as on a terrain from a file."""

    def draw(self, calls: SeededCalls) -> None:
        """Move every environment's origin to the tile that its seed draws. Call this before the task's reset."""
        if self._has_tiles:
            calls.run("terrain", self._draw_tiles, slice(None))

    def _draw_tiles(self, env_ids: slice) -> None:
        importer = self._importer
        row_count, column_count, _ = importer.terrain_origins.shape
        if importer.cfg.max_init_terrain_level is not None:
            row_count = min(row_count, importer.cfg.max_init_terrain_level + 1)
        importer.terrain_levels[env_ids] = torch.randint_like(importer.terrain_levels, row_count)
        importer.terrain_types[env_ids] = torch.randint_like(importer.terrain_types, column_count)
        importer.env_origins[env_ids] = importer.terrain_origins[importer.terrain_levels, importer.terrain_types]

    def recorded(self) -> dict[str, torch.Tensor]:
        """Return a copy of where each environment is, by the names that an outcome records."""
        importer = self._importer
        if self._has_tiles:
            return {"terrain_row": importer.terrain_levels.double(), "terrain_column": importer.terrain_types.double()}
        if self.is_fixed_by_slot:
            origins_m = importer.env_origins.double()
            return {"terrain_x_m": origins_m[:, 0], "terrain_y_m": origins_m[:, 1]}
        return {}
