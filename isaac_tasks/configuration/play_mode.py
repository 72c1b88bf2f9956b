"""Take from a task's play mode what suits an evaluation, and leave what is only there for a person who watches.

A play mode sets the final difficulty and stops what training needs. It also makes the scene small and the episode long,
and may fix the command. A gate that inherited those would test a corner of the task, and ship on it.
"""

import copy
from collections.abc import Mapping
from typing import Any

from simgate.engines.task_code import describe_user_error
from simgate.errors import InputError
from simgate.system.text import short_list

from .differences import changed_paths, is_for_display
from .tree import Keys, fields_of, is_section, overlap, value_at

_TERRAIN_GENERATOR = ("scene", "terrain", "terrain_generator")
_DIRECT_TERRAIN_GENERATOR = ("terrain", "terrain_generator")
_GRID_KEYS = ("num_rows", "num_cols", "curriculum")
"""With `curriculum`, each kind of terrain has its own columns. Without it, a small grid may lack a kind altogether."""
_BANK_SIZE_KEY = "buffer_size_per_group"
"""The number of start states that the stock `conditional_reset` draws from. Its play mode leaves 32."""


def enter_play_mode(config: Any) -> None:
    """Call the configuration's `play_mode`, which Isaac Lab has from 3.0 on."""
    if not hasattr(config, "play_mode"):
        return
    try:
        config.play_mode()
    except Exception as error:
        raise InputError(
            f"play: the task's play mode fails: {describe_user_error(error)}. Fix it, or write `play: false`."
        ) from error


def keep_the_whole_task(config: Any, trained: Any, binding: Mapping[str, Any]) -> list[str]:
    """Undo what the play mode did that a gate must not inherit, and return notes on that and on what it did inherit."""
    # A curriculum that is merely removed leaves the task at its easiest, so it comes back, to be pinned at its end.
    needed_paths = [*_paths_named_by(binding), ("curriculum",)]
    kept_as_trained = []
    eased = []
    for keys in changed_paths(trained, config):
        trained_value = value_at(trained, keys)
        play_value = value_at(config, keys)
        is_removed = play_value is None and is_section(trained_value)
        is_needed = is_removed and any(overlap(keys, needed) for needed in needed_paths)
        if is_needed or is_for_display(keys) or keys == ("scene", "num_envs"):
            _restore(config, trained, keys)
        elif _shrinks_the_task(keys, trained, config):
            _restore(config, trained, keys)
            kept_as_trained.append(".".join(keys))
        elif _lessens_an_event(keys, trained, config):
            eased.append(keys[1])

    notes = []
    if kept_as_trained:
        notes.append(f"simgate did not let the play mode change {short_list(kept_as_trained, 12)}")
    if eased:
        notes.append(f"the play mode narrows or removes the events {short_list(list(dict.fromkeys(eased)))}")
    return notes


def _paths_named_by(binding: Mapping[str, Any]) -> list[Keys]:
    """Return the paths that the binding relies on. They have to be there, even if the play mode removes their term."""
    paths = list(binding["set"])
    paths += [f"events.{name}" for name in binding["keep_events"]]
    for parameter in binding.get("parameters", {}).values():
        paths += parameter["set"]
    return [tuple(path.split(".")) for path in paths]


def _restore(config: Any, trained: Any, keys: Keys) -> None:
    fields_of(value_at(config, keys[:-1]))[keys[-1]] = copy.deepcopy(value_at(trained, keys))


def _shrinks_the_task(keys: Keys, trained: Any, config: Any) -> bool:
    """Return whether a change is to the episode's length or ends, or leaves fewer terrains, commands or starts."""
    trained_value = value_at(trained, keys)
    play_value = value_at(config, keys)
    if keys[0] == "terminations":
        is_time_limit = value_at(trained, (*keys[:2], "time_out")) is True
        return is_time_limit or (play_value is None and len(keys) <= 2)
    if keys[0] == "commands":
        return _is_narrower(play_value, trained_value)
    if keys[:-1] in (_TERRAIN_GENERATOR, _DIRECT_TERRAIN_GENERATOR):
        return keys[-1] in _GRID_KEYS
    return keys == ("episode_length_s",) or keys[-1] == _BANK_SIZE_KEY


def _lessens_an_event(keys: Keys, trained: Any, config: Any) -> bool:
    """Return whether a change removes or narrows an event that would run. That may be meant, so it only warns."""
    if keys[0] != "events" or value_at(trained, (*keys[:2], "mode")) in (None, "interval"):
        return False
    play_value = value_at(config, keys)
    is_removed = play_value is None and hasattr(value_at(trained, keys), "mode")
    return is_removed or _is_narrower(play_value, value_at(trained, keys))


def _is_narrower(play_value: Any, trained_value: Any) -> bool:
    """Return whether both values are ranges, and the play mode's spans less."""
    if not (_is_range(play_value) and _is_range(trained_value)):
        return False
    return bool(play_value[1] - play_value[0] < trained_value[1] - trained_value[0])


def _is_range(value: Any) -> bool:
    is_pair = isinstance(value, list | tuple) and len(value) == 2
    return is_pair and all(isinstance(end, int | float) for end in value)
