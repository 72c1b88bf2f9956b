"""Put a task's curriculum at its end, and stop it there.

A curriculum cannot run, since an episode would depend on those before it. Nor can it just be dropped, which leaves the
task as easy as training starts: the stock Lift tasks start with no gravity.
"""

import copy
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

from .tree import fields_of, function_name, name_of, terms_of, value_at

_LATE_STEPS = (10**9 + 7, 10**12 + 39)
"""Two counts of steps that lie beyond any training. They are primes, so that no periodic schedule fires at them."""
_SECTIONS_BY_MANAGER = {
    "action_manager": "actions",
    "command_manager": "commands",
    "event_manager": "events",
    "observation_manager": "observations",
    "reward_manager": "rewards",
    "termination_manager": "terminations",
}
_REWARD_SIGNALS = ("reward", "return")


class _UnknownEndError(Exception):
    """Nothing in the configuration says where a term of the curriculum ends."""


def pin_curriculum(config: Any, binding: Mapping[str, Any]) -> list[str]:
    """Give the configuration the values at which its curriculum ends, and remove the terms that would change them.

    Return the names of the terms whose end is unknown, and which could change the physics or the task. They are
    removed too. The terms that the binding keeps are left alone.
    """
    curriculum = getattr(config, "curriculum", None)
    unknown = []
    for name, term in curriculum_terms(config).items():
        if name in binding.get("keep_curriculum", ()):
            continue
        try:
            pin = _PINS.get(function_name(term), _refuse_to_pin)
            is_still_needed = pin(config, term)
        except (_UnknownEndError, KeyError):  # With a KeyError, a team's term has a stock name and other parameters.
            is_still_needed = False
            if _could_change_a_result(term, binding):
                unknown.append(name)
        if not is_still_needed:
            fields_of(curriculum)[name] = None
    return unknown


def curriculum_terms(config: Any) -> dict[str, Any]:
    """Return the terms of a manager-based task's curriculum. A direct task's field of that name has none."""
    fields = terms_of(getattr(config, "curriculum", None))
    return {name: term for name, term in fields.items() if hasattr(term, "func") and hasattr(term, "params")}


def _could_change_a_result(term: Any, binding: Mapping[str, Any]) -> bool:
    """Return False only for a term that changes nothing but a reward, in a task that is not judged by its reward."""
    address = str(term.params.get("address", ""))
    if function_name(term) not in ("modify_term_cfg", "modify_env_param") or not address.startswith("reward"):
        return True
    readers = [*binding["success"], *binding["violation"], *binding.get("metrics", {}).values()]
    return any(reader["signal"] in _REWARD_SIGNALS for reader in readers)


# Each function below pins one kind of term, and returns whether the task still needs the term.


def _refuse_to_pin(config: Any, term: Any) -> bool:
    raise _UnknownEndError


def _pin_reward_weight(config: Any, term: Any) -> bool:
    _write(config, ["rewards", term.params["term_name"], "weight"], lambda _: term.params["weight"])
    return False


def _pin_gravity_ramp(config: Any, term: Any) -> bool:
    gravity = [0.0, 0.0, term.params["end_gravity_z"]]
    keys = ["events", term.params["event_name"], "params", "gravity_distribution_params"]
    _write(config, keys, lambda _: (gravity, gravity.copy()))
    return False


def _pin_terrain_levels(config: Any, term: Any) -> bool:
    """Open every level. A robot that masters the last one goes to any level, so that is how training ends."""
    terrain = value_at(config, ("scene", "terrain"))
    if terrain is not None:
        terrain.max_init_terrain_level = None
    return False


def _pin_scheduler(config: Any, term: Any) -> bool:
    """Clamp the difficulty to its maximum. The term stays, since others may read the difficulty from it."""
    highest = term.params["max_difficulty"]
    accepted = inspect.signature(term.func.__call__).parameters
    if "init_difficulty" not in accepted or "min_difficulty" not in accepted:
        raise _UnknownEndError
    term.params["init_difficulty"] = highest
    term.params["min_difficulty"] = highest
    return True


def _pin_obstacle_density(config: Any, term: Any) -> bool:
    term.params["min_difficulty"] = term.params["max_difficulty"] - 1  # Its levels stop short of the maximum.
    return True


def _pin_pour_starts(config: Any, term: Any) -> bool:
    config.curriculum_freeze = True  # The term then draws each start evenly from its dataset.
    return True


def _pin_push_levels(config: Any, term: Any) -> bool:
    easier_levels = len(config.reset_level_probabilities) - 1
    config.reset_level_probabilities = (0.0,) * easier_levels + (1.0,)
    config.reset_cycle = False  # Otherwise each start is the one after the last episode's.
    return True


def _pin_modified_value(config: Any, term: Any) -> bool:
    """Pin `modify_term_cfg` or `modify_env_param`, if its address is in the configuration."""
    keys = re.findall(r"[^.\[\]]+", term.params["address"])
    if keys[0] in _SECTIONS_BY_MANAGER and keys[1:2] == ["cfg"]:
        keys = [_SECTIONS_BY_MANAGER[keys[0]], *keys[2:]]
    elif keys[0] == "cfg":
        keys = keys[1:]
    elif function_name(term) == "modify_env_param":
        raise _UnknownEndError  # It changes the live environment.

    if keys[0] == "observations" and "noise" in keys:
        return False  # That noise is switched off.
    _write(config, keys, lambda initial: _final_value(term, initial))
    return False


def _write(config: Any, keys: list[str], final_value_of: Callable[[Any], Any]) -> None:
    """Replace the value at a path by its final one. The path may lead into lists, by their indices."""
    if _leads_into_a_removed_term(config, keys):
        return
    if "func" in keys:
        raise _UnknownEndError  # It is the state of a running term.

    parent = config
    for key in keys[:-1]:
        parent = parent[int(key)] if isinstance(parent, list) else fields_of(parent)[key]
    if isinstance(parent, list):
        parent[int(keys[-1])] = final_value_of(parent[int(keys[-1])])
    else:
        fields = fields_of(parent)
        fields[keys[-1]] = final_value_of(fields[keys[-1]])


def _leads_into_a_removed_term(config: Any, keys: list[str]) -> bool:
    if keys[0] not in _SECTIONS_BY_MANAGER.values() or len(keys) <= 2:
        return False
    manager = getattr(config, keys[0], None)
    return manager is None or (keys[1] in fields_of(manager) and keys[1] not in terms_of(manager))


class _LateEnv:
    """Stands for an environment late in training. It has only its count of steps."""

    def __init__(self, step: int) -> None:
        self.common_step_counter = step

    def __getattr__(self, name: str) -> Any:
        raise _UnknownEndError


def _final_value(term: Any, initial: Any) -> Any:
    """Return the value at which a `modify_fn` ends.

    One that interpolates states it. Any other is called late in training, twice in a row. Its end is known if it
    looks at nothing but the count of steps, and gives the same value both times.
    """
    modify = term.params["modify_fn"]
    options = term.params.get("modify_params") or {}
    if "interpolate" in name_of(modify) and "final_value" in options:
        return copy.deepcopy(options["final_value"])

    try:
        late = modify(_LateEnv(_LATE_STEPS[0]), None, copy.deepcopy(initial), **options)
        later = modify(_LateEnv(_LATE_STEPS[1]), None, copy.deepcopy(late), **options)
        has_settled = late is not term.func.NO_CHANGE and bool(late == later)
    except Exception as error:
        raise _UnknownEndError from error
    if not has_settled:
        raise _UnknownEndError
    return late


_PINS: dict[str, Callable[[Any, Any], bool]] = {
    "modify_reward_weight": _pin_reward_weight,
    "modify_term_cfg": _pin_modified_value,
    "modify_env_param": _pin_modified_value,
    "gravity_range_linear": _pin_gravity_ramp,
    "terrain_levels_vel": _pin_terrain_levels,
    "DifficultyScheduler": _pin_scheduler,
    "ObstacleDensityCurriculum": _pin_obstacle_density,
    "PourResetDatasetCurriculum": _pin_pour_starts,
    "SinglePushCurriculum": _pin_push_levels,
}
"""By the name of a term's function. Teams copy the stock terms into their own modules, so the module does not count."""
