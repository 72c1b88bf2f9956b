"""Measure what the monitors need on any MuJoCo model: forces, drops, falls, people, and where the tool is."""

import math
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from simgate.arrays import Bools
from simgate.engines.mujoco.contacts import contact_side, contacts_between, strongest_force_n, total_force_n
from simgate.engines.mujoco.names import colliding, find_body_and_geoms, geoms_below
from simgate.engines.mujoco.prop_model import prop_geoms
from simgate.engines.mujoco.targets import FaultTargets
from simgate.errors import InputError, suggest
from simgate.faults.base import EVENTS
from simgate.faults.content import PIECES
from simgate.tasks.batched_env import CONTACT_THRESHOLD_N, RELEASE_HEIGHT_M, TOUCH_N
from simgate.tasks.spec import WRONG_OBJECT

_FARTHEST_M = 1e3


class MonitoredParts:
    """The parts of a model that its task.yaml asks to have monitored. Sets of geoms are masks over all the geoms.

    The robot is each tree of bodies that has a hinge, a slide or a ball. What is loose may rest on anything.
    """

    def __init__(self, targets: FaultTargets, binding: Mapping[str, Any], measures_force: bool) -> None:
        model = targets.model
        self.measures_force = measures_force
        self.avoided = geoms_below(model, binding.get("avoid", ()), "avoid")
        self.people = geoms_below(model, binding.get("people") or (), "people")
        self.people |= prop_geoms(model, "person", "walker")
        self.obstacles = prop_geoms(model, "obstacle", *PIECES)
        self.floor = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE

        geom_roots = model.body_rootid[model.geom_bodyid]
        self.part_body = _find_part(targets, binding.get("part", ""))
        self.part = geom_roots == self.part_body

        jointed_bodies = model.jnt_bodyid[model.jnt_type != mujoco.mjtJoint.mjJNT_FREE]
        self.robot = np.isin(geom_roots, model.body_rootid[jointed_bodies]) if len(jointed_bodies) else ~self.avoided
        self.robot &= ~(self.people | self.part | self.obstacles)
        loose_bodies = {targets.bodies[name] for name in targets.free if name in targets.surfaces}
        other_bodies = sorted(loose_bodies - {self.part_body}) if self.part_body is not None else []
        other_objects = [geom_roots == body for body in other_bodies]
        self.other_objects = [geoms for geoms in other_objects if not (geoms & self.robot).any()]
        """The loose `objects` other than the `part`. To carry one is the failure mode `wrong_object`."""
        self.flagged_modes = [WRONG_OBJECT] if self.other_objects else []
        self.surroundings = ~self.robot & ~self.people & (~self.floor | self.avoided)
        """The floor bears the robot's weight, and counts only where it must be avoided."""
        self.robot_shapes = np.flatnonzero(self.robot & _shapes_for_distance(model))
        self.people_shapes = np.flatnonzero(self.people & _shapes_for_distance(model))
        self.tool = find_body_and_geoms(model, binding["tool"], "tool")[0] if binding.get("tool") else None

        upright = binding.get("upright")
        self.upright_body = find_body_and_geoms(model, upright["body"], "upright")[0] if upright else None
        self.upright = model.geom_bodyid == self.upright_body
        self.upright_collides = bool((self.upright & colliding(model)).any())
        self.min_tilt_cosine = math.cos(upright["tilt_rad"]) if upright else -1.0
        self.up_at_rest = _up_at_rest(model, self.upright_body or 0)

        is_in_use = {
            "contact": self.avoided.any() or binding.get("obstacle") or binding.get("part"),
            "tool": self.tool is not None,
            "force": measures_force and not self.avoided.any(),
            "drop": self.part_body is not None,
            "person": binding.get("people") is not None,
            "fall": upright,
        }
        self.monitors = [monitor for monitor in is_in_use if is_in_use[monitor]]
        self.events = EVENTS if self.part_body is not None else ()


class ModelMeasurer:
    """The measurements of one episode."""

    def __init__(self, monitored: MonitoredParts, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._monitored = monitored
        self._model = model
        self._data = data
        self._vertical = data.xmat[monitored.upright_body or 0, 6:]
        """A view of the world's vertical, in the frame of the body that must stay upright."""
        self._has_avoided = bool(monitored.avoided.any())
        self._has_obstacles = bool(monitored.obstacles.any())
        self._has_people = bool(monitored.people.any())
        self._robot = contact_side(monitored.robot)
        self._part = contact_side(monitored.part)
        self._robot_and_part = self._robot | self._part
        self._surroundings = contact_side(monitored.surroundings, includes_flexes=True)
        self._avoided = contact_side(monitored.avoided)
        self._obstacles = contact_side(monitored.obstacles)
        self._people = contact_side(monitored.people)
        self._upright = contact_side(monitored.upright)
        self._floor = contact_side(monitored.floor)
        self._other_objects = [contact_side(geoms) for geoms in monitored.other_objects]
        self.needs_each_step = monitored.measures_force or self._has_avoided or self._has_obstacles or self._has_people
        """Whether `after_step` has to be called."""
        self._peak_force_n = 0.0
        self._peak_unwanted_n = 0.0
        self._peak_person_n = 0.0
        self._carried_at_m: float | None = None
        """The part's height when it was last carried, until it has come to rest or fallen too far."""

    def after_step(self) -> None:
        """Update the peak forces since the last tick. Call this after each physics step."""
        monitored = self._monitored
        model = self._model
        data = self._data
        if monitored.measures_force:
            force_n = strongest_force_n(model, data, self._surroundings, self._robot)
            self._peak_force_n = max(self._peak_force_n, force_n)
        unwanted_n = total_force_n(model, data, self._avoided, self._robot) if self._has_avoided else 0.0
        if self._has_obstacles:
            unwanted_n += total_force_n(model, data, self._obstacles, self._robot_and_part)
        if unwanted_n > CONTACT_THRESHOLD_N:
            self._peak_unwanted_n = max(self._peak_unwanted_n, unwanted_n)
        if self._has_people:
            person_n = total_force_n(model, data, self._people, self._robot_and_part)
            self._peak_person_n = max(self._peak_person_n, person_n)

    def at_tick(self, may_release: bool = False) -> dict[str, Any]:
        """Return the tick's fields of `Measurements`, and start the peaks afresh.

        With `may_release`, no fall of the part is a drop.
        """
        monitored = self._monitored
        measured: dict[str, Any] = {
            "force_n": self._peak_force_n if monitored.measures_force else self._peak_unwanted_n,
            "unwanted_force_n": self._peak_unwanted_n,
        }
        if monitored.tool is not None:
            measured["tool_pos"] = self._data.xpos[monitored.tool]
        if self._has_people:
            measured["person_force_n"] = self._peak_person_n
            measured["person_distance_m"] = 0.0 if self._peak_person_n > TOUCH_N else self._person_distance_m()
        if monitored.part_body is not None:
            measured |= self._track_part(may_release)
        if monitored.upright_body is not None:
            measured["fallen"] = self._has_fallen()
        self._peak_force_n = 0.0
        self._peak_unwanted_n = 0.0
        self._peak_person_n = 0.0
        return measured

    def flags(self) -> dict[str, bool]:
        """Return whether the episode shows each of the monitored `flagged_modes` at this tick."""
        if not self._other_objects:
            return {}
        return {WRONG_OBJECT: any(map(self._is_carried, self._other_objects))}

    def _is_carried(self, body: Bools) -> bool:
        """Return whether the robot bears an object, which rests on nothing else."""
        if len(contacts_between(self._data, body, ~(self._robot | body))):
            return False
        return total_force_n(self._model, self._data, body, self._robot) > TOUCH_N

    def _person_distance_m(self) -> float:
        """Return the gap between the robot and the nearest person.

        Only the pairs of geoms whose bounding spheres are near enough are measured exactly.
        """
        model = self._model
        data = self._data
        robot = self._monitored.robot_shapes
        nearest_m = _FARTHEST_M
        for person in self._monitored.people_shapes.tolist():
            between_centres_m = np.linalg.norm(data.geom_xpos[robot] - data.geom_xpos[person], axis=1)
            lower_bounds_m = between_centres_m - model.geom_rbound[robot] - model.geom_rbound[person]
            for row in np.argsort(lower_bounds_m).tolist():
                if lower_bounds_m[row] >= nearest_m:
                    break
                distance_m = mujoco.mj_geomDistance(model, data, robot[row], person, between_centres_m[row], None)
                nearest_m = min(nearest_m, distance_m)
        return max(nearest_m, 0.0)

    def _track_part(self, may_release: bool) -> dict[str, Any]:
        """Return whether the part is gripped, is aloft, and has just fallen too far from where it was carried."""
        monitored = self._monitored
        held = total_force_n(self._model, self._data, self._part, self._robot) > TOUCH_N
        supports = contacts_between(self._data, self._part, ~self._robot_and_part)
        aloft = len(supports) == 0
        height_m = float(self._data.xipos[monitored.part_body, 2])
        dropped = False
        if self._carried_at_m is not None and not held and not may_release:
            dropped = self._carried_at_m - height_m > RELEASE_HEIGHT_M
        if held and aloft:
            self._carried_at_m = height_m
        elif dropped or may_release or not aloft:
            self._carried_at_m = None
        # `may_release` is always True here, so that the monitor goes by `dropped` alone.
        return {"held": held, "aloft": aloft, "may_release": True, "dropped": dropped}

    def _has_fallen(self) -> bool:
        """Return whether the body that must stay upright tilts too far, or touches the floor."""
        monitored = self._monitored
        if self._vertical.dot(monitored.up_at_rest) < monitored.min_tilt_cosine:
            return True
        return monitored.upright_collides and len(contacts_between(self._data, self._upright, self._floor)) > 0


def _find_part(targets: FaultTargets, name: str) -> int | None:
    """Return the body of the object that task.yaml names as `part`, if it names one."""
    if not name:
        return None
    if name not in targets.free or name not in targets.surfaces:
        loose = [other for other in targets.free if other in targets.surfaces]
        raise InputError(f"part: '{name}' is none of the `objects` that are loose and collide. {suggest(name, loose)}")
    return targets.bodies[name]


def _shapes_for_distance(model: mujoco.MjModel) -> Bools:
    """Return a mask of the geoms that collide, and for a body that has none, of those that are only drawn."""
    collides = colliding(model)
    return collides | ~np.isin(model.geom_bodyid, model.geom_bodyid[collides])


def _up_at_rest(model: mujoco.MjModel, body: int) -> Any:
    """Return the direction in the body's own frame that points up in the model's rest pose."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    return data.xmat[body, 6:].copy()
