"""Give each environment of a team's task the parameters that its episode drew."""

from collections.abc import Sequence
from typing import Any

import torch

from simgate.engines.layout import parameters_of
from simgate.errors import InputError
from simgate.faults.base import Draw
from simgate.faults.parameters import values_in
from simgate.tasks.source import TaskSource

from .registered_config import set_value

_MANAGERS = {"commands": "command_manager", "events": "event_manager"}


class SlotParameters:
    """A task's own terms can read `env.simgate_parameters[NAME]`, which has a value for each environment.

    All environments share one configuration. A place in it is therefore set just before one environment is reset, or
    its command is drawn again, which are the only times when it can be read for that environment alone.
    """

    def __init__(self, source: TaskSource, config: Any) -> None:
        self._declared = parameters_of(source)
        self._places = {name: keys["set"] for name, keys in source.binding.get("parameters", {}).items()}
        for name, places in self._places.items():
            for place in places:
                _check_place(name, place, config)
                set_value(config, place, float(self._declared[name].default))
        self._values: dict[int, dict[str, float]] = {}

    def attach(self, env: Any) -> None:
        self._env = env
        env.simgate_parameters = {
            name: torch.full((env.num_envs,), parameter.default, device=env.device)
            for name, parameter in self._declared.items()
        }

    def start(self, slots: list[int], draws: Sequence[Draw]) -> None:
        for slot, draw in zip(slots, draws, strict=True):
            self._values[slot] = values_in(draw, self._declared)
            for name, value in self._values[slot].items():
                self._env.simgate_parameters[name][slot] = value

    def configure_for(self, slot: int) -> None:
        for name, value in self._values.get(slot, {}).items():
            for place in self._places[name]:
                # Each manager works on its own copy of the configuration.
                section, term, below = place.split(".", 2)
                manager = getattr(self._env, _MANAGERS[section])
                config = manager.get_term(term).cfg if section == "commands" else manager.get_term_cfg(term)
                set_value(config, below, float(value))


def _check_place(name: str, place: str, config: Any) -> None:
    section, term, *below = [*place.split("."), ""]
    terms = getattr(config, section, None) if section in _MANAGERS else None
    found = terms.get(term) if isinstance(terms, dict) else getattr(terms, term, None)
    if found is None or len(below) < 2 or getattr(found, "mode", "reset") != "reset":
        raise InputError(
            f"parameters.{name}.set: '{place}' is no value of a command, nor of an event that runs at a reset. "
            "Elsewhere, have the task read env.simgate_parameters."
        )
