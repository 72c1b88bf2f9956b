"""Give each environment of a registered task the parameter values that its episode drew."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch

from simgate.arrays import Floats, Ints
from simgate.engines.layout import declared_parameters
from simgate.errors import InputError
from simgate.faults.base import Draw
from simgate.faults.parameters import parameter_values_of
from simgate.tasks.source import TaskSource

from ..configuration.tree import set_value
from ..tensors import as_ids, as_numpy
from .keyed_draws import ValuePerSlot


class SlotParameters:
    """The values of a task's parameters in each slot, and the two routes by which they reach the task.

    A task's terms can read `env.simgate_parameters[NAME]`, which has a value for each environment.

    A binding can also name paths in the configuration to `set`, which all environments share. A command that only
    draws from such a range gets a `ValuePerSlot` there. Any other term is called once for each distinct set of values,
    for the environments that have those.
    """

    def __init__(self, source: TaskSource, config: Any) -> None:
        """Check each parameter's paths, and set them in `config` to the parameter's default."""
        self._parameters = declared_parameters(source)
        self._config_paths = {name: keys["set"] for name, keys in source.binding.get("parameters", {}).items()}
        for name, paths in self._config_paths.items():
            for path in paths:
                _check_path(name, path, config)
                set_value(config, path, float(self._parameters[name].default))
        self._defaults = [float(parameter.default) for parameter in self._parameters.values()]

    def attach(self, env: Any) -> None:
        """Add `simgate_parameters` to the environment, with the defaults."""
        self._env = env
        self._bulk_terms: set[str] = set()
        env.simgate_parameters = {name: torch.zeros(env.num_envs, device=env.device) for name in self._parameters}
        self._store(np.tile(self._defaults, (env.num_envs, 1)))

    def start(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Store the values of a wave's episodes. The other slots get the defaults."""
        if not self._parameters:
            return
        values = np.tile(self._defaults, (self._env.num_envs, 1))
        for slot, draw in zip(slots.tolist(), draws, strict=True):
            values[slot] = list(parameter_values_of(draw, self._parameters).values())
        self._store(values)

    def _store(self, values: Floats) -> None:
        """Take every slot's values, as (slots, parameters)."""
        self._values = values
        self._per_slot = [ValuePerSlot(torch.tensor(column, device=self._env.device)) for column in values.T]
        for name, per_slot in zip(self._parameters, self._per_slot, strict=True):
            self._env.simgate_parameters[name][:] = per_slot.values

    def call_term(self, term: str, call: Callable[[Any], None], env_ids: Any) -> None:
        """Call a term for these environments, configured with their values. It is left with its defaults.

        `term` is the start of a path, such as `commands.base_velocity`. `call` must draw under `KeyedDraws`.
        """
        paths_by_column = self._paths_into(term)
        columns = list(paths_by_column)
        if not columns or term in self._bulk_terms:
            self._configure(paths_by_column.values(), [self._per_slot[column] for column in columns])
            call(env_ids)
        else:
            slots = np.arange(self._env.num_envs)[env_ids] if isinstance(env_ids, slice) else as_numpy(env_ids)
            distinct_values, group_numbers = np.unique(self._values[slots][:, columns], axis=0, return_inverse=True)
            for number, values in enumerate(distinct_values.tolist()):
                self._configure(paths_by_column.values(), values)
                call(as_ids(slots[group_numbers.ravel() == number].tolist(), self._env).long())
        self._configure(paths_by_column.values(), [self._defaults[column] for column in columns])

    def try_in_bulk(self, name: str, command: Any) -> None:
        """Draw a command both ways, with the ends of each parameter's range in turn. Use the bulk way if they agree."""
        term = f"commands.{name}"
        columns = list(self._paths_into(term))
        if not columns:
            return
        ends = np.array([[parameter.low, parameter.high] for parameter in self._parameters.values()]).T
        self._store(ends[np.arange(self._env.num_envs) % 2])

        def resample() -> list[torch.Tensor]:
            command.command_counter[:] = 0
            command._resample(torch.arange(self._env.num_envs, device=self._env.device))
            return [value.clone() for value in vars(command).values() if isinstance(value, torch.Tensor)]

        in_groups = resample()
        self._bulk_terms.add(term)
        with suppress(ValueError, RuntimeError, AssertionError):  # The command may refuse a NaN.
            if all(map(torch.equal, resample(), in_groups)) and all(self._per_slot[i].was_drawn_from for i in columns):
                return
        self._bulk_terms.remove(term)
        resample()

    def paths(self) -> list[tuple[str, str]]:
        """Return each path that a parameter sets, after that parameter's name."""
        return [(name, path) for name, paths in self._config_paths.items() for path in paths]

    @contextmanager
    def only(self, path: str) -> Iterator[None]:
        """Set no other path within the block."""
        all_paths = self._config_paths
        self._config_paths = {name: [path] if path in paths else [] for name, paths in all_paths.items()}
        try:
            yield
        finally:
            self._config_paths = all_paths

    def _paths_into(self, term: str) -> dict[int, list[str]]:
        """Return the paths that lead into a term, by the position of their parameter."""
        paths_by_column = {
            column: [path for path in paths if path.startswith(f"{term}.")]
            for column, paths in enumerate(self._config_paths.values())
        }
        return {column: paths for column, paths in paths_by_column.items() if paths}

    def _configure(self, paths_of_each: Iterable[list[str]], values: Iterable[float]) -> None:
        for paths, value in zip(paths_of_each, values, strict=True):
            for path in paths:
                section, term_name, path_in_term = path.split(".", 2)
                set_value(self._term_config(section, term_name), path_in_term, value)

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
