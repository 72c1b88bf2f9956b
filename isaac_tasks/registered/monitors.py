"""Measure what a registered task's monitors need, on its device. Only those that it declares cost anything."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch

from simgate.errors import InputError, suggest
from simgate.faults.base import EVENTS
from simgate.tasks.batched_env import CONTACT_THRESHOLD_N, RELEASE_HEIGHT_M, TOUCH_N, Measurements

from ..physical.scene_parts import ScenePart, SceneParts
from ..solver import solver
from ..tensors import unwrapped

if TYPE_CHECKING:
    from .step_meters import ContactMeter

_KEYS_ON_CONTACTS = ("avoid", "force", "part")


class WaveMonitors:
    """The keys `avoid`, `force`, `part`, `tool` and `upright` of a binding. They mean what they do on MuJoCo."""

    def __init__(self, env: Any, binding: Mapping[str, Any], parts: SceneParts) -> None:
        self._env = env
        self._parts = parts
        for key in _KEYS_ON_CONTACTS:
            if binding[key] and not solver(env):
                raise InputError(
                    f"{key}: it needs the contacts of Newton's MuJoCo Warp solver. "
                    "Use a term of the task that reads a contact sensor, as a `violation`."
                )
        self._avoided = [geom for name in binding["avoid"] for geom in self._find_avoided(name)]
        self._measures_force = binding["force"]
        self._part = self._find_part(binding["part"]) if binding["part"] else None
        self._tool = parts.find_body(binding["tool"], "tool") if binding["tool"] else None
        self._upright = _Upright(env, parts, binding["upright"]) if binding["upright"] else None
        self._contacts: Any = self._start_contact_meter() if solver(env) else None
        self._carried_at_m = torch.full((env.num_envs,), torch.nan, device=env.device)
        """The part's height when it was last carried, until it has come to rest or fallen too far."""

        is_in_use = {
            "rule": binding["violation"] or self._upright,  # A fall counts as breaking a rule.
            "contact": self._avoided,
            "tool": self._tool,
            "force": self._measures_force and not self._avoided,
            "drop": self._part,
            "fall": self._upright,
        }
        self.monitors = tuple(monitor for monitor in is_in_use if is_in_use[monitor])
        self.events = EVENTS if self._part else ()
        self.notes = []
        if self._upright and not solver(env):
            self.notes.append("`upright` judges by the tilt alone, since a touch of the ground needs MuJoCo Warp")

    def _find_avoided(self, name: str) -> list[int]:
        part = self._parts.find_whole(name, "avoid")
        if not part.geoms:
            raise InputError(f"avoid: '{name}' has no shape that collides, so a touch would go unseen.")
        if part.asset is self._parts.robot:
            raise InputError(f"avoid: '{name}' is the robot's own. Name what the robot must not touch.")
        return part.geoms

    def _find_part(self, name: str) -> ScenePart:
        parts = self._parts
        carriable = {
            other: parts.whole(part.asset)
            for other, part in parts.objects.items()
            if parts.is_loose(part) and part.geoms and part.asset is not parts.robot
        }
        if name not in carriable:
            hint = suggest(name, carriable)
            raise InputError(f"part: '{name}' is none of the `objects` that are loose and collide. {hint}")
        return carriable[name]

    def _start_contact_meter(self) -> "ContactMeter | None":
        if not (self._avoided or self._measures_force or self._part or self._upright):
            return None
        from .step_meters import ContactGroup, ContactMeter

        robot = self._parts.whole(self._parts.robot).geoms
        ground = self._parts.ground.geoms
        not_robot = set(range(solver(self._env).mj_model.ngeom)) - set(robot)
        groups = {}
        if self._avoided:
            groups["unwanted"] = ContactGroup(robot, self._avoided)
        if self._measures_force:
            # The ground bears the robot's weight, and counts only where it must be avoided.
            surroundings = (not_robot - set(ground)) | set(self._avoided)
            groups["any"] = ContactGroup(robot, sorted(surroundings), by_bodies=True)
        if self._part:
            groups["grip"] = ContactGroup(self._part.geoms, robot)
            groups["support"] = ContactGroup(self._part.geoms, sorted(not_robot - set(self._part.geoms)))
        if self._upright:
            groups["fall"] = ContactGroup(self._upright.part.geoms, ground)
        return ContactMeter(self._env, groups)

    def measure(self, judged: Measurements, has_stepped: bool) -> Measurements:
        """Return what the task's rules have judged at this tick, with the monitors' measurements."""
        contacts = self._contacts
        if contacts and not has_stepped:
            contacts.clear()
            self._carried_at_m[:] = torch.nan

        measured: dict[str, Any] = {}
        if self._avoided:
            unwanted_n = contacts.peak_n("unwanted")
            measured["unwanted_force_n"] = torch.where(unwanted_n > CONTACT_THRESHOLD_N, unwanted_n, 0.0)
            measured["force_n"] = measured["unwanted_force_n"]
        if self._measures_force:
            measured["force_n"] = contacts.peak_n("any")
        if self._tool:
            positions_m = unwrapped(self._tool.asset.data.body_link_pos_w)[:, self._tool.bodies[0]]
            measured["tool_pos"] = (positions_m - self._env.scene.env_origins).double()
        if self._part:
            measured |= self._track_part(self._part)
        if self._upright:
            is_tilted = self._upright.is_tilted()
            measured["fallen"] = is_tilted | (contacts.peak_n("fall") > 0) if contacts else is_tilted

        if contacts:
            contacts.clear()
        return replace(judged, **measured) if measured else judged

    def _track_part(self, part: ScenePart) -> dict[str, torch.Tensor]:
        """Return whether the part is gripped, is aloft, and has just fallen too far from where it was carried."""
        held = self._contacts.latest_n("grip") > TOUCH_N
        aloft = self._contacts.latest_n("support") == 0
        heights_m = unwrapped(part.asset.data.root_com_pos_w)[:, 2]
        dropped = ~held & (self._carried_at_m - heights_m > RELEASE_HEIGHT_M)
        still_falling_from_m = torch.where(dropped | ~aloft, torch.nan, self._carried_at_m)
        self._carried_at_m = torch.where(held & aloft, heights_m, still_falling_from_m)
        # `may_release` is always True here, so that the monitor goes by `dropped` alone.
        return {"held": held, "aloft": aloft, "may_release": torch.ones_like(held), "dropped": dropped}


class _Upright:
    """The body that must stay upright. Its rest pose is the one that the task's configuration gives it."""

    def __init__(self, env: Any, parts: SceneParts, keys: Mapping[str, Any]) -> None:
        from isaaclab.envs.mdp import reset_scene_to_default

        self.part = parts.find_body(keys["body"], "upright")
        self._min_cosine = math.cos(keys["tilt_rad"])
        self._world_up = torch.tensor([0.0, 0.0, 1.0], device=env.device).repeat(env.num_envs, 1)
        reset_scene_to_default(env, torch.arange(env.num_envs, device=env.device))
        env.sim.forward()
        self._up_at_rest = self._in_body_frame(self._world_up)

    def is_tilted(self) -> torch.Tensor:
        """Return whether the body leans too far from the direction of gravity, which a `slope` changes."""
        gravity = unwrapped(self.part.asset.data.GRAVITY_VEC_W)
        strength = gravity.norm(dim=1, keepdim=True)
        up = torch.where(strength > 0, -gravity / strength, self._world_up)
        return (self._in_body_frame(up) * self._up_at_rest).sum(dim=1) < self._min_cosine

    def _in_body_frame(self, directions: torch.Tensor) -> torch.Tensor:
        from isaaclab.utils.math import quat_apply_inverse

        orientations = unwrapped(self.part.asset.data.body_link_quat_w)[:, self.part.bodies[0]]
        turned: torch.Tensor = quat_apply_inverse(orientations, directions)
        return turned
