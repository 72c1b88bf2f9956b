"""Give each environment of a registered task the parameter values that its episode drew."""

from collections.abc import Sequence
from typing import Any

import torch

from simgate.engines.layout import declared_parameters
from simgate.errors import InputError
from simgate.faults.base import Draw
from simgate.faults.parameters import parameter_values_of
from simgate.tasks.source import TaskSource

from .registered_config import set_value


class SlotParameters:
    """The values of a task's parameters in each slot, and the two routes by which they reach the task.

    A task's terms can read `env.simgate_parameters[NAME]`, which has a value for each environment.

    A binding can also name paths in the configuration to `set`. All environments share one configuration, so a path is
    set just before one environment is reset, or its command is drawn again. Those are the only times when it can be
    read for that environment alone.
    """

    def __init__(self, source: TaskSource, config: Any) -> None:
        """Check each parameter's paths, and set them in `config` to the parameter's default."""
        self._parameters = declared_parameters(source)
        self._config_paths = {name: keys["set"] for name, keys in source.binding.get("parameters", {}).items()}
        for name, paths in self._config_paths.items():
            for path in paths:
                _check_path(name, path, config)
                set_value(config, path, float(self._parameters[name].default))
        self._values_by_slot: dict[int, dict[str, float]] = {}

    def attach(self, env: Any) -> None:
        """Add `simgate_parameters` to the environment, with the defaults."""
        self._env = env
        env.simgate_parameters = {
            name: torch.full((env.num_envs,), parameter.default, device=env.device)
            for name, parameter in self._parameters.items()
        }

    def start(self, slots: list[int], draws: Sequence[Draw]) -> None:
        """Store the values of the episodes that start in these slots."""
        for slot, draw in zip(slots, draws, strict=True):
            values = parameter_values_of(draw, self._parameters)
            self._values_by_slot[slot] = values
            for name, value in values.items():
                self._env.simgate_parameters[name][slot] = value

    def configure_for(self, slot: int) -> None:
        """Write one slot's values into the configuration that all environments share."""
        for name, value in self._values_by_slot.get(slot, {}).items():
            for path in self._config_paths[name]:
                section, term_name, path_in_term = path.split(".", 2)
                set_value(self._term_config(section, term_name), path_in_term, float(value))

    def _term_config(self, section: str, term_name: str) -> Any:
        """Return a term's configuration from its manager, since each manager works on its own copy."""
        if section == "commands":
            return self._env.command_manager.get_term(term_name).cfg
        return self._env.event_manager.get_term_cfg(term_name)


def _check_path(parameter: str, path: str, config: Any) -> None:
    if not _can_be_set_per_slot(path, config):
        raise InputError(
            f"parameters.{parameter}.set: '{path}' is no value of a command, nor of an event that runs at a reset. "
            "Elsewhere, have the task read env.simgate_parameters."
        )


def _can_be_set_per_slot(path: str, config: Any) -> bool:
    """Return whether the path leads into a command, or into an event that runs at a reset."""
    keys = path.split(".")
    if len(keys) < 3 or keys[0] not in ("commands", "events"):
        return False
    section, term_name = keys[:2]
    terms = getattr(config, section, None)
    term = terms.get(term_name) if isinstance(terms, dict) else getattr(terms, term_name, None)
    return term is not None and getattr(term, "mode", "reset") == "reset"  # A command has no mode.
