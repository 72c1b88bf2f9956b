"""Give a learner's episodes the parameters that their scenarios set, and leave the others the task's own ranges."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from simgate.arrays import Ints
from simgate.engines.layout import declared_parameters
from simgate.errors import InputError
from simgate.faults.base import Draw
from simgate.faults.parameters import PARAMETER, VALUE, parameter_values_of
from simgate.rollout.randomisation import Randomisation

from ..configuration.tree import fields_of, set_value, value_at
from ..seeding.calls import EnvIds
from ..tensors import as_ids, as_numpy, as_tensor

_Settings = tuple[tuple[str, float], ...]
"""The values that one episode gives to one term, each with its dotted path within the term's configuration."""


def slots_of(env_ids: EnvIds, env: Any) -> Ints:
    """Return on the host the environments that Isaac Lab means, by a tensor, a list, a slice or None."""
    if env_ids is None or isinstance(env_ids, slice):
        return np.arange(env.num_envs)[env_ids or slice(None)]
    indices = as_numpy(env_ids) if hasattr(env_ids, "device") else env_ids
    return np.array(indices, np.intp)


class ScenarioParameters:
    """The parameters of each environment's episode, which reach the task by the same two routes as in the gate.

    The gate gives a parameter its default wherever a scenario leaves it out. Here the configuration is then left as the
    task and its curriculum have it, since a default would narrow a range that the task trains on to one value.
    """

    def __init__(self, env: Any, randomisation: Randomisation) -> None:
        source = randomisation.task
        self._env = env
        self._parameters = declared_parameters(source)
        env.simgate_parameters = {
            name: as_tensor(np.full(env.num_envs, parameter.default), env)
            for name, parameter in self._parameters.items()
        }
        self._drawn: list[Mapping[str, float]] = [{}] * env.num_envs
        """By slot: the values that its episode's scenario sets."""

        paths_by_term: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
        for name in dict.fromkeys(use.target for use in randomisation.faults() if use.name == PARAMETER):
            for path in source.binding["parameters"][name]["set"]:
                section, term_name, path_in_term = path.split(".", 2)
                if value_at(env.cfg, (section, term_name)) is None:
                    raise InputError(f"The parameter {name} sets {path}, and this environment has no such term.")
                paths_by_term[section, term_name].append((name, path_in_term))
        for (section, term_name), paths in paths_by_term.items():
            self._take_over(section, term_name, paths)

    def start(self, slots: Ints, draws: Sequence[Draw]) -> None:
        """Store the values of the slots' next episodes. Call this before the task's reset."""
        if not self._parameters:
            return
        for slot, draw in zip(slots.tolist(), draws, strict=True):
            self._drawn[slot] = {fault.target: fault.values[VALUE] for fault in draw.faults if fault.name == PARAMETER}
        rows = as_ids(slots.tolist(), self._env)
        episode_values = [parameter_values_of(draw, self._parameters) for draw in draws]
        for name, by_slot in self._env.simgate_parameters.items():
            by_slot[rows] = as_tensor([values[name] for values in episode_values], self._env)

    def _take_over(self, section: str, term_name: str, paths: list[tuple[str, str]]) -> None:
        """Have a command or an event draw with each episode's values. Each of `paths` comes after its parameter."""
        env = self._env
        if section == "commands":
            command = env.command_manager.get_term(term_name)
            command._resample = partial(self._run_in_groups, command.cfg, paths, command._resample)
            return
        event = env.event_manager.get_term_cfg(term_name)
        event.min_step_count_between_reset = 0  # Otherwise some episodes would not get their values.
        event.func = _GroupedEvent(event, partial(self._run_in_groups, event, paths))

    def _run_in_groups(
        self,
        config: Any,
        paths: list[tuple[str, str]],
        function: Callable[[EnvIds], object],
        env_ids: EnvIds,
    ) -> None:
        """Call a term once for each distinct set of values, since all environments share its configuration."""
        slots_by_settings: dict[_Settings, list[int]] = defaultdict(list)
        for slot in slots_of(env_ids, self._env).tolist():
            drawn = self._drawn[slot]
            settings = tuple((path, drawn[name]) for name, path in paths if name in drawn)
            slots_by_settings[settings].append(slot)
        for settings, slots in slots_by_settings.items():
            with _configured(config, settings):
                function(as_ids(slots, self._env).long())


class _GroupedEvent:
    """Stands in for an event's function. An event that is a class keeps its other methods, such as `reset`."""

    def __init__(self, event: Any, run_in_groups: Callable[..., None]) -> None:
        self._event = event
        self._function = event.func
        self._run_in_groups = run_in_groups

    def __call__(self, env: Any, env_ids: EnvIds, **unchanged_params: Any) -> None:
        self._run_in_groups(lambda ids: self._function(env, ids, **self._event.params), env_ids)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_function"), name)


@contextmanager
def _configured(config: Any, settings: _Settings) -> Iterator[None]:
    """Set values of a term's configuration, and afterwards put back what the task or its curriculum had there."""
    originals = []
    for path, value in settings:
        *parent_keys, last_key = path.split(".")
        fields = fields_of(value_at(config, parent_keys))
        originals.append((fields, last_key, fields.get(last_key)))
        set_value(config, path, value)
    try:
        yield
    finally:
        for fields, last_key, original in reversed(originals):
            fields[last_key] = original
