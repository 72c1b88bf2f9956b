"""Run a task's start-up events so that no slot keeps a draw of its own.

Such an event often defines the physics, as the one that sets a foot's friction does, so none is left out. It runs at
the midpoint of its ranges. One that the binding lists under `keep_events` is drawn anew from each episode's seed.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch

from simgate.errors import InputError
from simgate.tasks.config_changes import ConfigChange

from ..configuration.tree import function_name, terms_of
from ..solver import shape_values, solver
from ..tensors import unwrapped
from .calls import EnvIds, GlobalStreams, SeededCalls
from .keyed_draws import MidpointDraws

START_UP_REASON = "No environment may keep a start-up draw of its own"

_MODES = ("prestartup", "startup")
_MATERIAL_RANGES = ("static_friction_range", "dynamic_friction_range", "restitution_range")
_ASSET_QUANTITIES = (
    "body_mass",
    "body_inertia",
    "body_com_pos_b",
    "joint_stiffness",
    "joint_damping",
    "joint_friction_coeff",
    "joint_armature",
    "joint_pos_limits",
    "default_joint_pos",
)
"""The fields of an asset's data that an event may change."""
_ACTUATOR_QUANTITIES = ("stiffness", "damping")

_QuantityKey = tuple[str, str]
"""What a quantity belongs to, and its name."""


class StartUpEvents:
    """The events of the modes `prestartup` and `startup`."""

    def __init__(self, config: Any, kept_names: Collection[str]) -> None:
        """Prepare the events of a configuration whose environment has not been made yet."""
        self._kept_names = kept_names
        self.at_midpoint: list[str] = []
        """The events that draw, and that ran at the midpoint of their ranges."""
        self.per_episode: list[str] = []
        """The events that are drawn for each episode."""
        self.fixed_by_slot: list[str] = []
        """The events whose draws simgate can neither choose nor repeat, so that each slot has its own."""
        self._changed_values: dict[str, dict[_QuantityKey, torch.Tensor]] = {}
        """By event of `per_episode`: which values of each quantity it changes."""

        for name, event in terms_of(config.events).items():
            if event.mode in _MODES and name not in kept_names:
                _narrow_material_ranges(event)

    @contextmanager
    def intercepted(self) -> Iterator[None]:
        """Take over the start-up events of the environment that is made in the block. Its constructor runs them."""
        from isaaclab.managers import EventManager

        original_apply = EventManager.apply

        def apply(manager: Any, mode: str, *args: Any, **options: Any) -> None:
            if mode not in _MODES:
                original_apply(manager, mode, *args, **options)
                return
            all_terms = manager._mode_term_cfgs[mode]
            for name, term in zip(manager.active_terms[mode], all_terms, strict=True):
                manager._mode_term_cfgs[mode] = [term]
                with self._choosing_draws(name, mode, manager.device):
                    original_apply(manager, mode, *args, **options)
            manager._mode_term_cfgs[mode] = all_terms

        EventManager.apply = apply
        try:
            yield
        finally:
            EventManager.apply = original_apply

    @contextmanager
    def _choosing_draws(self, name: str, mode: str, device: str) -> Iterator[None]:
        """Run one event at its midpoint, and sort it into one of the three lists."""
        is_kept = name in self._kept_names
        cannot_run_again = mode == "prestartup"  # It edits the scene's description, which is read once.
        streams_before = GlobalStreams(device)
        midpoint = MidpointDraws()
        with nullcontext() if is_kept and cannot_run_again else midpoint:
            yield
        if is_kept and not cannot_run_again:
            self.per_episode.append(name)
        elif streams_before.have_moved():
            self.fixed_by_slot.append(name)
        elif midpoint.draw_count:
            self.at_midpoint.append(name)

    def attach(self, env: Any, calls: SeededCalls) -> None:
        """Find what each kept event changes. Refuse one that builds on its last draw."""
        self._env = env
        self._calls = calls
        for name in self.per_episode:
            before = physical_values(env)
            self._draw(name)
            once = physical_values(env)
            self._draw(name)
            twice = physical_values(env)
            if name not in calls.escaping and not all(torch.allclose(once[key], twice[key]) for key in once):
                raise InputError(
                    f"keep_events: {name} adds to its last draw each time that it runs, so it cannot be drawn for each "
                    "episode. Take it out of keep_events, to have it at its midpoint, and vary it with a fault."
                )
            changes = {key: (once[key] != before[key]).any(dim=0) for key in once}
            self._changed_values[name] = {key: changed for key, changed in changes.items() if changed.any()}

    def changes(self) -> list[ConfigChange]:
        """Return how the events that draw now run, which their configuration does not show."""
        ways = dict.fromkeys(self.at_midpoint, "at its midpoint")
        ways |= dict.fromkeys(self.per_episode, "drawn for each episode")
        return [ConfigChange(f"events.{name}", "drawn once", way, START_UP_REASON) for name, way in ways.items()]

    def draw(self) -> None:
        """Run the kept events for a new wave."""
        for name in self.per_episode:
            self._draw(name)

    def _draw(self, name: str) -> None:
        term = self._env.event_manager.get_term_cfg(name)
        self._calls.run(f"events.{name}", partial(self._call, term), slice(None))

    def _call(self, term: Any, env_ids: EnvIds) -> None:
        term.func(self._env, None if isinstance(env_ids, slice) else env_ids.long(), **term.params)

    def recorded(self) -> dict[str, torch.Tensor]:
        """Return what each kept event drew, as EVENT.QUANTITY. Where it changes several values, give their mean."""
        values = physical_values(self._env) if self._changed_values else {}
        recorded = {}
        for name, changes in self._changed_values.items():
            for quantity in dict.fromkeys(quantity for _, quantity in changes):
                columns = [values[key][:, changed] for key, changed in changes.items() if key[1] == quantity]
                recorded[f"{name}.{quantity}"] = torch.cat(columns, dim=1).double().mean(dim=1)
        return recorded


def _narrow_material_ranges(event: Any) -> None:
    """Set the ranges of a material event to their midpoints. On PhysX it draws its materials as it is constructed."""
    if not function_name(event).endswith("randomize_rigid_body_material"):
        return
    for key in event.params.keys() & _MATERIAL_RANGES:
        midpoint = sum(event.params[key]) / 2
        event.params[key] = (midpoint, midpoint)


def physical_values(env: Any) -> dict[_QuantityKey, torch.Tensor]:
    """Return a copy of the values that start-up events usually change, each as (envs, values)."""
    values = {}
    for asset_name, asset in (env.scene.articulations | env.scene.rigid_objects).items():
        for quantity in _ASSET_QUANTITIES:
            values[asset_name, quantity] = unwrapped(getattr(asset.data, quantity, None))
        if solver(env):
            values[asset_name, "friction"] = shape_values(env, asset, "shape_material_mu")
        for actuator_name, actuator in getattr(asset, "actuators", {}).items():
            for quantity in _ACTUATOR_QUANTITIES:
                values[f"{asset_name}/{actuator_name}", quantity] = getattr(actuator, quantity, None)
    return {
        key: tensor.flatten(start_dim=1).to(env.device, copy=True)
        for key, tensor in values.items()
        if isinstance(tensor, torch.Tensor)
    }
