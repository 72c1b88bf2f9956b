"""Find the parts of a registered task's scene that its binding names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from simgate.errors import InputError, suggest

from ..solver import geoms_of_bodies, ground_geoms, is_held_in_place, solver, static_geoms

GROUND = "ground"
"""The name of all that the environments stand on together, unless the scene has something else of that name."""


@dataclass(frozen=True)
class ScenePart:
    """Some bodies of an asset, or a piece of scenery, which has no asset and no bodies."""

    asset: Any
    bodies: list[int]
    """Their indices among the asset's bodies."""
    geoms: list[int]
    """MuJoCo Warp's ids of the geoms that collide. There are none on any other back end."""


class SceneParts:
    """The robot, the ground and the `objects` of a binding."""

    def __init__(self, env: Any, binding: Mapping[str, Any]) -> None:
        self._env = env
        scene = env.scene
        if binding["robot"] not in scene.articulations:
            hint = suggest(binding["robot"], scene.articulations)
            raise InputError(f"robot: the scene has no articulation '{binding['robot']}'. {hint}")
        self._assets = scene.articulations | scene.rigid_objects
        self.robot = scene.articulations[binding["robot"]]
        self.ground = ScenePart(None, [], ground_geoms(env) if solver(env) else [])
        self.objects = {name: self._at_path(path, "objects") for name, path in binding["objects"].items()}

    def find(self, name: str, key: str) -> ScenePart:
        """Return one of `objects` by its name, or else the part at a path. `key` is where the binding names it."""
        return self.objects.get(name) or self._at_path(name, key)

    def find_whole(self, name: str, key: str) -> ScenePart:
        """Return what `find` does, except that an asset's name alone means all of its bodies."""
        if name in self._assets and name not in self.objects:
            return self.whole(self._assets[name])
        return self.find(name, key)

    def find_body(self, name: str, key: str) -> ScenePart:
        """Return what `find` does, and refuse it unless it is one body."""
        part = self.find(name, key)
        if len(part.bodies) != 1:
            raise InputError(f"{key}: '{name}' must be one body of an asset, and is {len(part.bodies)} bodies.")
        return part

    def whole(self, asset: Any) -> ScenePart:
        """Return all bodies of an asset."""
        return self.of_bodies(asset, range(len(asset.body_names)))

    def of_bodies(self, asset: Any, bodies: Sequence[int]) -> ScenePart:
        """Return the part that has these bodies of an asset."""
        names = [asset.body_names[body] for body in bodies]
        return ScenePart(asset, list(bodies), geoms_of_bodies(self._env, asset, names) if solver(self._env) else [])

    def moves(self, part: ScenePart) -> bool:
        """Return whether a force can move any of the part."""
        asset = part.asset
        if asset is None:
            return False
        if solver(self._env):
            return not all(is_held_in_place(self._env, asset, asset.body_names[body]) for body in part.bodies)
        if getattr(getattr(asset.cfg.spawn, "rigid_props", None), "kinematic_enabled", False):
            return False
        return not (getattr(asset, "is_fixed_base", False) and part.bodies == [0])

    def is_loose(self, part: ScenePart) -> bool:
        """Return whether the part is the root of an asset that nothing holds."""
        return part.bodies == [0] and self.moves(part)

    @property
    def has_loose_asset(self) -> bool:
        """Whether anything in the scene is loose."""
        return any(self.is_loose(self.of_bodies(asset, [0])) for asset in self._assets.values())

    def _at_path(self, path: str, key: str) -> ScenePart:
        """Find ASSET/BODIES, where BODIES is a regular expression. ASSET alone is the asset's root, or is scenery."""
        asset_name, _, pattern = path.partition("/")
        if asset_name not in self._assets:
            return self._scenery(path, key)
        asset = self._assets[asset_name]
        if not pattern:
            return self.of_bodies(asset, [0])
        return self.of_bodies(asset, matching(pattern, asset.body_names, f"{key}: {asset_name} has no body"))

    def _scenery(self, name: str, key: str) -> ScenePart:
        scene = self._env.scene
        configs = {entity: config for entity, config in vars(scene.cfg).items() if hasattr(config, "prim_path")}
        scenery = [entity for entity in configs if entity not in self._assets and entity not in scene.sensors]
        if name in scenery:
            prim_pattern = configs[name].prim_path.replace("{ENV_REGEX_NS}", scene.env_regex_ns)
            return ScenePart(None, [], static_geoms(self._env, prim_pattern) if solver(self._env) else [])
        if name == GROUND:
            return self.ground
        asset_name = name.partition("/")[0]
        hint = suggest(asset_name, dict.fromkeys([*self._assets, *scenery, GROUND]))
        raise InputError(f"{key}: the scene has no asset '{asset_name}'. {hint}")


def matching(pattern: str, names: Sequence[str], complaint: str) -> list[int]:
    """Return the indices of the names that a regular expression matches in full, as in Isaac Lab's configurations."""
    try:
        indices = [index for index, name in enumerate(names) if re.fullmatch(pattern, name)]
    except re.error as error:
        raise InputError(f"{complaint} '{pattern}', which is no regular expression: {error}. For *, write .*") from None
    if not indices:
        raise InputError(f"{complaint} '{pattern}'. {suggest(pattern, names)}")
    return indices
