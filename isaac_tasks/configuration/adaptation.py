"""Stop a task from adapting to earlier episodes where it does so outside its curriculum manager.

Some resets prefer the starts at which the policy has lately failed. A direct task has no curriculum manager, and keeps
any automatic domain randomisation (ADR) in its own code. Only the names of its settings give that away.
"""

import re
from collections.abc import Mapping
from typing import Any

from .curriculum import curriculum_terms
from .tree import Keys, fields_of, is_section, name_of, overlap, value_at, walk

_ADAPTIVE_NAME = re.compile(r"(^|_)(adr|curriculum|sbc|success_monitor)(_|$)")
_SECTIONS_THAT_DO_NOT_ADAPT = ("sim", "scene", "terrain", "rewards")
"""A terrain generator's `curriculum` only orders its tiles."""
_BANK_SIZE_KEYS = ("buffer_size_per_group", "state_table_size")


def stop_adapting(config: Any, binding: Mapping[str, Any]) -> list[str]:
    """Switch off the stock tasks' ways to adapt. Return the paths of other settings whose names suggest one.

    The binding settles a setting by keeping it, or by giving it a value. To set a switch to true is not enough.
    """
    set_paths = [path for path, value in binding["set"].items() if value is not True]
    kept = [tuple(path.split(".")) for path in binding.get("keep_curriculum", ())]
    settled = [*kept, *(tuple(path.split(".")) for path in set_paths)]
    settled += [("curriculum", name) for name in curriculum_terms(config)]
    for keys, section in walk(config):
        if is_section(section) and not _is_within(keys, kept):
            settled += [(*keys, name) for name in _stop_stock_adaptation(section, keys, kept)]

    suspects: list[Keys] = []
    for keys, value in walk(config):
        if _suggests_adaptation(keys, value) and not _is_within(keys, [*settled, *suspects]):
            suspects.append(keys)
    return [".".join(keys) for keys in suspects]


def banked_events(config: Any) -> list[str]:
    """Return the names of the events that draw each start from a bank of states, which all environments fill."""
    events = fields_of(config.events)
    return [name for name in events if any(value_at(events, (name, "params", key)) for key in _BANK_SIZE_KEYS)]


def _is_within(keys: Keys, paths: list[Keys]) -> bool:
    return any(len(path) <= len(keys) and overlap(path, keys) for path in paths)


def _stop_stock_adaptation(section: Any, keys: Keys, kept: list[Keys]) -> list[str]:
    """Stop a section from adapting if it is of a stock kind, and return the names of its fields that are settled."""
    fields = fields_of(section)

    def switch_off(name: str, off: object) -> None:
        if (*keys, name) not in kept:
            fields[name] = off

    if "success_monitor" in fields and "buffer_size_per_group" in fields:  # Lift and Reorient.
        switch_off("success_monitor", None)
    elif "if_sbc" in fields:  # AutoMate.
        switch_off("if_sbc", False)
        return list(fields)
    elif type(section).__qualname__ == "LetterTypingCommandCfg.ResetCfg":  # The keyboard.
        switch_off("enabled", False)
    elif "success_monitor_cfg" in fields and _draws_evenly(fields.get("sampling")):  # Factory: it only reports.
        return ["success_monitor_cfg"]
    elif "obstacle_configs" in fields:  # The drone's obstacles, which follow a term of the curriculum.
        return ["use_curriculum"]
    return []


def _draws_evenly(sampler: Any) -> bool:
    strategies = getattr(sampler, "strategies", ())
    return bool(strategies) and all(name_of(type(strategy)).startswith("Uniform") for strategy in strategies)


def _suggests_adaptation(keys: Keys, value: Any) -> bool:
    if keys[0] in _SECTIONS_THAT_DO_NOT_ADAPT or keys == ("curriculum_freeze",):
        return False
    if keys == ("curriculum",) and is_section(value):
        return False  # Its fields are looked at one by one.
    is_on = value is not None and value is not False
    return is_on and (keys[0] == "curriculum" or _ADAPTIVE_NAME.search(keys[-1].lower()) is not None)
