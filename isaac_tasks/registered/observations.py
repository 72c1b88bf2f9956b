"""Read a registered task's observations as named terms, which are views of Isaac Lab's own tensors."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from simgate.engines.layout import SignalLayout
from simgate.errors import InputError, suggest
from simgate.tasks.source import TaskSource

from ..configuration.tree import function_name
from ..tensors import unwrapped
from .cameras import camera_outputs
from .images import RegisteredImages

_TRANSFORMING_KEYS = ("scale", "clip", "history_length", "modifiers")
"""The keys of an observation term that change what its function gives."""

Path = tuple[str, ...]
"""The keys that lead to one tensor in what the environment returns: a group's name, and any keys inside the group."""


@dataclass(frozen=True)
class Term:
    """Where one named observation lies in what the environment returns."""

    path: Path
    columns: slice | None = None
    """Its part of that tensor, if it shares the tensor with other terms."""
    history_length: int = 0
    """How many readings it has side by side, the oldest first."""
    config: Any = None
    """Its configuration as the observation manager has it, with what its group sets. A direct task's has none."""


class RegisteredObservations:
    """The observations of the groups that a binding lists. A name that an earlier group has becomes GROUP.TERM."""

    def __init__(
        self, env: Any, source: TaskSource, first: Mapping[str, Any], uses_images: bool, paints_cameras: bool = True
    ) -> None:
        """Find the terms in `first`, which is what the environment's reset returned.

        With `paints_cameras`, the task is shown other frames, to learn what it does with them. Reset it afterwards.
        """
        self._manager: Any = getattr(env, "observation_manager", None)
        self._uses_images = uses_images
        self.terms: dict[str, Term] = {}
        for group in source.binding["groups"]:
            earlier_names = set(self.terms)
            for name, term in self._terms_under(_path_of_group(group, first), first):
                self.terms[f"{group}.{name}" if name in earlier_names else name] = term

        def observe_again() -> dict[str, torch.Tensor]:
            by_group = self._manager.compute(update_history=True) if self._manager else env._get_observations()
            return self._split(self._tensors(by_group))

        configs = {name: term.config for name, term in self.terms.items()}
        outputs = camera_outputs(env) if paints_cameras else []
        self.images = RegisteredImages(env, outputs, configs, self._split(self._tensors(first)), observe_again)
        self.layout = SignalLayout(source, self.images.sample)
        self._vector_paths = list(dict.fromkeys(self.terms[name].path for name in self.layout.vector_sizes))

    @property
    def image_fields(self) -> dict[str, Any]:
        """The fields of the task's spec that say how its images come about."""
        paths = {name: self.terms[name].path for name in self.layout.views}
        return self.images.spec_fields | {
            "view_groups": {name: path[0] for name, path in paths.items() if len(path) == 1}
        }

    @property
    def histories(self) -> dict[str, int]:
        """The value of `TaskSpec.histories`."""
        lengths = {name: term.history_length for name, term in self.terms.items() if name in self.layout.widths}
        return {name: length for name, length in lengths.items() if length > 1}

    @property
    def plain_last_action(self) -> str:
        """The first observation that is Isaac Lab's `last_action` and nothing more, or an empty string."""
        for name, term in self.terms.items():
            is_last_action = term.config and function_name(term.config).endswith("last_action")
            if is_last_action and name in self.layout.widths and not _is_transformed(term.config):
                return name
        return ""

    def read(self, by_group: Mapping[str, Any]) -> tuple[dict[str, torch.Tensor], list[torch.Tensor]]:
        """Return the observations by term, and the few tensors that its vectors are views of, each (slots, width)."""
        tensors = self._tensors(by_group)
        if not self._manager:  # A direct task may write into its tensors again. Images are too large to copy.
            tensors |= {path: tensors[path].clone() for path in self._vector_paths}
        terms = self._split(tensors)
        observations = self.layout.split_in_place(terms)
        if self._uses_images:
            observations |= {name: terms[name] for name in self.layout.views}
        return observations, [tensors[path].reshape(len(tensors[path]), -1) for path in self._vector_paths]

    def copy(self, by_group: Mapping[str, Any]) -> tuple[Mapping[str, Any], dict[str, torch.Tensor]]:
        """Return `by_group` with copies of the tensors that hold vectors, and each vector as a view into those."""
        tensors = self._tensors(by_group)
        for path in self._vector_paths:
            tensors[path] = tensors[path].clone(memory_format=torch.contiguous_format)
            by_group = _replaced(by_group, path, tensors[path])
        return by_group, self.layout.split_in_place(self._split(tensors))

    def _tensors(self, by_group: Mapping[str, Any]) -> dict[Path, torch.Tensor]:
        paths = dict.fromkeys(term.path for term in self.terms.values())
        return {path: unwrapped(_look_up(by_group, path)) for path in paths}

    def _split(self, tensors: Mapping[Path, torch.Tensor]) -> dict[str, torch.Tensor]:
        return {
            name: tensors[term.path][:, term.columns] if term.columns else tensors[term.path]
            for name, term in self.terms.items()
        }

    def _terms_under(self, group_path: Path, by_group: Mapping[str, Any]) -> Iterator[tuple[str, Term]]:
        """Yield the terms of a group. Those of a nested mapping are named by their keys, joined with dots."""
        values = _look_up(by_group, group_path)
        if not hasattr(values, "keys"):
            yield from self._terms_in_tensor(group_path, values)
            return
        for keys in _leaf_keys(values):
            path = (*group_path, *keys)
            config = self._term_configs(path[0]).get(path[1]) if len(path) == 2 else None
            yield ".".join(keys), Term(path, None, config.history_length if config else 0, config)

    def _terms_in_tensor(self, path: Path, values: torch.Tensor) -> Iterator[tuple[str, Term]]:
        """Split a group's tensor by term. If its terms are interleaved, yield it whole under the group's name."""
        group = path[-1]
        configs = self._term_configs(group) if len(path) == 1 else {}
        if len(configs) == 1:
            [(name, config)] = configs.items()
            yield name, Term(path, None, config.history_length, config)
            return
        is_time_major = getattr(self._manager, "_group_obs_time_major", {}).get(group)
        if not configs or is_time_major or values.ndim != 2:
            history_lengths = {config.history_length for config in configs.values()}
            yield group, Term(path, None, history_lengths.pop() if len(history_lengths) == 1 else 0)
            return

        start = 0
        for (name, config), shape in zip(configs.items(), self._manager.group_obs_term_dim[group], strict=True):
            end = start + int(math.prod(shape))
            yield name, Term(path, slice(start, end), config.history_length, config)
            start = end

    def _term_configs(self, group: str) -> dict[str, Any]:
        """Return a group's terms as the manager has them. `env.cfg` lacks what a group sets for all its terms."""
        if not self._manager or group not in self._manager.active_terms:
            return {}
        return dict(zip(self._manager.active_terms[group], self._manager._group_obs_term_cfgs[group], strict=True))


def _is_transformed(config: Any) -> bool:
    # A scale is a tensor, which has no truth value.
    settings = [getattr(config, key) for key in _TRANSFORMING_KEYS]
    settings += config.params.values()  # The manager fills in the defaults, such as `action_name=None`.
    return any(isinstance(setting, torch.Tensor) or setting for setting in settings)


def _path_of_group(group: str, by_group: Mapping[str, Any]) -> Path:
    """Return the keys that lead to a group of the binding, whose dots may lead into a nested mapping."""
    paths = {".".join(keys[:depth]): keys[:depth] for keys in _leaf_keys(by_group) for depth in range(1, len(keys) + 1)}
    if group not in paths:
        raise InputError(f"groups: the task has no observations '{group}'. {suggest(group, by_group)}")
    return paths[group]


def _leaf_keys(values: Any) -> Iterator[Path]:
    """Yield the keys that lead to each tensor in nested mappings."""
    for key, inner in values.items():
        if hasattr(inner, "keys"):
            yield from ((key, *inner_keys) for inner_keys in _leaf_keys(inner))
        else:
            yield (key,)


def _look_up(values: Any, path: Path) -> Any:
    for key in path:
        values = values[key]
    return values


def _replaced(values: Any, path: Path, replacement: torch.Tensor) -> Any:
    """Return nested mappings with another tensor at `path`. The mappings on the way there are copied."""
    if not path:
        return replacement
    return {**values, path[0]: _replaced(values[path[0]], path[1:], replacement)}


class SentActions:
    """Has a manager-based task observe the actions that the policy sent, and not those that simgate's faults left.

    A real policy knows only what it sent. The action manager shows those for as long as the observations are computed,
    so this holds for any term that reads them, with any scale or history.
    """

    def __init__(self, env: Any) -> None:
        self._manager = getattr(env, "action_manager", None)
        if not self._manager:
            return
        self._no_action = torch.zeros_like(self._manager.action)
        self.clear()
        self.show_to(env.observation_manager)

    def show_to(self, manager: Any) -> None:
        """Have a manager's terms read the actions that were sent."""
        manager.compute = partial(self._compute_with_sent_actions, manager.compute)

    def clear(self) -> None:
        """Start a wave, in which nothing has been sent."""
        if self._manager:
            self._latest = self._previous = self._no_action

    def clear_slots(self, slots: torch.Tensor) -> None:
        """Start an episode in these slots, while those in the others go on."""
        if self._manager:
            self._latest = self._latest.index_fill(0, slots, 0.0)
            self._previous = self._previous.index_fill(0, slots, 0.0)

    def send(self, actions: torch.Tensor) -> None:
        """Store the actions of the step that is about to be taken."""
        if self._manager:
            self._previous = self._latest
            self._latest = actions

    def _compute_with_sent_actions(self, compute: Callable[..., Any], *args: Any, **options: Any) -> Any:
        manager: Any = self._manager
        replacements = [(manager, "_action", self._latest), (manager, "_prev_action", self._previous)]
        term_actions = self._latest.split(manager.action_term_dim, dim=1)
        for name, actions in zip(manager.active_terms, term_actions, strict=True):
            if hasattr(manager.get_term(name), "_raw_actions"):
                replacements.append((manager.get_term(name), "_raw_actions", actions))

        originals = [(owner, field, getattr(owner, field)) for owner, field, _ in replacements]
        for replacement in replacements:
            setattr(*replacement)
        try:
            return compute(*args, **options)
        finally:
            for original in originals:
                setattr(*original)
