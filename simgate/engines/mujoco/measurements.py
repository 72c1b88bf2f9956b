"""What the monitors read of any MuJoCo model: forces, drops, falls, people, and where the tool is."""

import math
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from simgate.arrays import Bools
from simgate.engines.mujoco import props
from simgate.engines.mujoco.contacts import contacts_between, strongest_force_n, total_force_n
from simgate.engines.mujoco.names import colliding, find_geoms, geoms_below
from simgate.engines.mujoco.targets import FaultTargets
from simgate.errors import InputError, suggest
from simgate.faults.base import EVENTS
from simgate.faults.content import PIECES
from simgate.tasks.batched_env import CONTACT_N

RELEASE_HEIGHT_M = 0.05
"""The longest fall of a part that is not a drop."""
_TOUCH_N = 0.1
_FARTHEST_M = 1e3


class MonitoredParts:
    """What a task's file asks to have watched.

    The robot is each tree of bodies that has a hinge, a slide or a ball. What is loose may rest on anything.
    """

    def __init__(self, targets: FaultTargets, binding: Mapping[str, Any], measures_force: bool) -> None:
        model = targets.model
        self.measures_force = measures_force
        self.avoided = geoms_below(model, binding.get("avoid", ()), "avoid")
        self.people = geoms_below(model, binding.get("people") or (), "people")
        self.people |= props.geoms_of(model, "person", "walker")
        self.in_the_way = props.geoms_of(model, "obstacle", *PIECES)
        self.part_body = _find_part(targets, binding.get("part", ""))
        roots = model.body_rootid[model.geom_bodyid]
        self.part = roots == self.part_body
        driven = model.body_rootid[model.jnt_bodyid[model.jnt_type != mujoco.mjtJoint.mjJNT_FREE]]
        self.robot = np.isin(roots, driven) if len(driven) else ~self.avoided
        self.robot &= ~(self.people | self.part | self.in_the_way)
        self.floor = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE
        self.surroundings = ~self.robot & ~self.people & (~self.floor | self.avoided)
        """The floor bears the robot's weight, and counts only where it must be avoided."""
        self.robot_shapes = np.flatnonzero(self.robot & _best_shapes(model))
        self.people_shapes = np.flatnonzero(self.people & _best_shapes(model))
        self.tool = find_geoms(model, binding["tool"], "tool")[0] if binding.get("tool") else None
        upright = binding.get("upright")
        self.upright_body = find_geoms(model, upright["body"], "upright")[0] if upright else None
        self.upright = model.geom_bodyid == self.upright_body
        self.upright_collides = bool((self.upright & colliding(model)).any())
        self.least_cosine = math.cos(upright["tilt_rad"]) if upright else -1.0
        self.up = _up_at_rest(model, self.upright_body or 0)
        has = {
            "contact": self.avoided.any() or binding.get("obstacle") or binding.get("part"),
            "tool": self.tool is not None,
            "force": measures_force and not self.avoided.any(),
            "drop": self.part_body is not None,
            "person": binding.get("people") is not None,
            "fall": upright,
        }
        self.monitors = [name for name, is_watched in has.items() if is_watched]
        self.events = EVENTS if self.part_body is not None else ()


class ModelMeasurer:
    """Measures one episode."""

    def __init__(self, watched: MonitoredParts, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._watched = watched
        self._model = model
        self._data = data
        self._vertical = data.xmat[watched.upright_body or 0, 6:]
        """A view of the world's vertical, in the frame of the body that must stay upright."""
        self._avoids = bool(watched.avoided.any())
        self._has_props = bool(watched.in_the_way.any())
        self._has_people = bool(watched.people.any())
        self._robot_and_part = watched.robot | watched.part
        self.needs_each_step = watched.measures_force or self._avoids or self._has_props or self._has_people
        self._force_n = 0.0
        self._unwanted_n = 0.0
        self._person_n = 0.0
        """These three are the peaks since the last tick."""
        self._carried_at_m: float | None = None
        """The part's height when it was last carried, until it has come to rest or fallen too far."""

    def after_step(self) -> None:
        watched = self._watched
        simulation = self._model, self._data
        if watched.measures_force:
            self._force_n = max(self._force_n, strongest_force_n(*simulation, watched.surroundings, watched.robot))
        unwanted_n = total_force_n(*simulation, watched.avoided, watched.robot) if self._avoids else 0.0
        if self._has_props:
            unwanted_n += total_force_n(*simulation, watched.in_the_way, self._robot_and_part)
        if unwanted_n > CONTACT_N:
            self._unwanted_n = max(self._unwanted_n, unwanted_n)
        if self._has_people:
            self._person_n = max(self._person_n, total_force_n(*simulation, watched.people, self._robot_and_part))

    def at_tick(self, may_release: bool = False) -> dict[str, Any]:
        """Return what it has measured, by the names that `Measurements` has. With `may_release`, no fall is a drop."""
        watched = self._watched
        measured: dict[str, Any] = {
            "force_n": self._force_n if watched.measures_force else self._unwanted_n,
            "unwanted_force_n": self._unwanted_n,
        }
        if watched.tool is not None:
            measured["tool_pos"] = self._data.xpos[watched.tool]
        if self._has_people:
            measured["person_force_n"] = self._person_n
            measured["person_distance_m"] = 0.0 if self._person_n > _TOUCH_N else self._person_distance_m()
        if watched.part_body is not None:
            measured |= self._of_the_part(may_release)
        if watched.upright_body is not None:
            measured["fallen"] = self._has_fallen()
        self._force_n = self._unwanted_n = self._person_n = 0.0
        return measured

    def _person_distance_m(self) -> float:
        """Only the pairs whose bounding spheres are near enough are measured."""
        model = self._model
        data = self._data
        robot = self._watched.robot_shapes
        least_m = _FARTHEST_M
        for person in self._watched.people_shapes.tolist():
            centres_m = np.linalg.norm(data.geom_xpos[robot] - data.geom_xpos[person], axis=1)
            at_least_m = centres_m - model.geom_rbound[robot] - model.geom_rbound[person]
            for row in np.argsort(at_least_m).tolist():
                if at_least_m[row] >= least_m:
                    break
                least_m = min(least_m, mujoco.mj_geomDistance(model, data, robot[row], person, centres_m[row], None))
        return max(least_m, 0.0)

    def _of_the_part(self, may_release: bool) -> dict[str, Any]:
        watched = self._watched
        simulation = self._model, self._data
        held = total_force_n(*simulation, watched.part, watched.robot) > _TOUCH_N
        aloft = not len(contacts_between(self._data, watched.part, ~self._robot_and_part))
        height_m = float(self._data.xipos[watched.part_body, 2])
        is_loose = self._carried_at_m is not None and not held and not may_release
        dropped = is_loose and (self._carried_at_m or 0.0) - height_m > RELEASE_HEIGHT_M
        if held and aloft:
            self._carried_at_m = height_m
        elif dropped or may_release or not aloft:
            self._carried_at_m = None
        return {"held": held, "aloft": aloft, "may_release": True, "dropped": dropped}

    def _has_fallen(self) -> bool:
        watched = self._watched
        if self._vertical.dot(watched.up) < watched.least_cosine:
            return True
        return watched.upright_collides and len(contacts_between(self._data, watched.upright, watched.floor)) > 0


def _find_part(targets: FaultTargets, name: str) -> int | None:
    if not name:
        return None
    if name not in targets.free or name not in targets.surfaces:
        loose = [other for other in targets.free if other in targets.surfaces]
        raise InputError(f"part: '{name}' is none of the `objects` that are loose and collide. {suggest(name, loose)}")
    return targets.bodies[name]


def _best_shapes(model: mujoco.MjModel) -> Bools:
    """Mark the geoms that collide, and for a body that has none, those that are only drawn."""
    collides = colliding(model)
    return collides | ~np.isin(model.geom_bodyid, model.geom_bodyid[collides])


def _up_at_rest(model: mujoco.MjModel, body: int) -> Any:
    """Return the direction in the body's own frame that points up in the model's rest pose."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    return data.xmat[body, 6:].copy()
