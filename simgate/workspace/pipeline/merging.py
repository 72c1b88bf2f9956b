"""A three-way merge of dvc.yaml: what a release has changed goes into the team's file, beside the team's own edits."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

_OUTPUTS = ("outs", "metrics", "plots")


class Conflict(Exception):
    """The team and the release have changed one thing in two ways. The message is a sentence that says which."""


def merge_pipelines(old: Any, team: Any, new: Any) -> None:
    """Change `team` in place, as the release went from `old` to `new`. All three are ruamel.yaml's documents."""
    if not isinstance(team, Mapping) or not isinstance(team.get("stages"), Mapping):
        raise Conflict("it has no `stages`.")
    for before, after in _renamed_stages(old["stages"], new["stages"]).items():
        _rename(old["stages"], before, after)
        if before in team["stages"]:
            if after in team["stages"]:
                raise Conflict(f"the stage {before} is now called {after}, and you have a stage of that name.")
            _rename(team["stages"], before, after)
    for name in new["stages"].keys() - old["stages"].keys():
        if name in team["stages"] and new["stages"][name]["cmd"] not in str(team["stages"][name].get("cmd")):
            raise Conflict(f"the release adds a stage {name}, and you have a stage of that name.")
    dropped = _all_outputs(old["stages"]) - _all_outputs(new["stages"])
    _merge_mapping(old, team, new, ())
    for name, stage in team["stages"].items():
        for path in dropped.intersection(map(_path_of, stage.get("deps") or ())):
            raise Conflict(f"your stage {name} depends on {path}, which no stage writes any more.")


def _renamed_stages(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, str]:
    """Map old names to new ones. A stage that is gone counts as renamed if a new one writes one of its files."""
    renamed: dict[str, str] = {}
    removed = [name for name in old if name not in new]
    added = [name for name in new if name not in old]
    for before in removed:
        for after in added:
            if after not in renamed.values() and _outputs(old[before]) & _outputs(new[after]):
                renamed.setdefault(before, after)
    return renamed


def _rename(stages: Any, before: str, after: str) -> None:
    stages.insert(list(stages).index(before), after, stages.pop(before))
    if before in stages.ca.items:  # The comments beside the name.
        stages.ca.items[after] = stages.ca.items.pop(before)


def _merge_mapping(old: Mapping[str, Any], team: Any, new: Mapping[str, Any], place: tuple[str, ...]) -> None:
    """Merge one mapping key by key. `place` is the keys that lead to it, for a conflict's message."""
    removed_keys = [key for key in old if key not in new]
    for key in [*new, *removed_keys]:
        if old.get(key) == new.get(key) or team.get(key) == new.get(key):
            continue
        if key not in team:
            if key not in old:  # Otherwise the team has taken it out, and it stays out.
                team.insert(_place_after_neighbour(key, list(new), list(team)), key, deepcopy(new[key]))
        elif isinstance(team[key], list):
            _merge_list(old.get(key, []), team[key], new.get(key, []), (*place, key))
            if not team[key]:
                del team[key]
        elif key not in new and team[key] == old[key]:
            del team[key]
        elif isinstance(team[key], Mapping) and key in new:
            _merge_mapping(old.get(key, {}), team[key], new[key], (*place, key))
        else:
            team[key] = _merged_value(old.get(key), team[key], new.get(key), (*place, key))


def _merge_list(old: list[Any], team: list[Any], new: list[Any], place: tuple[str, ...]) -> None:
    """Merge a stage's inputs or outputs. An entry is a path, or a path with options such as `cache: false`."""
    old_entries = {_path_of(entry): entry for entry in old}
    new_entries = {_path_of(entry): entry for entry in new}
    for path, entry in old_entries.items():
        paths = list(map(_path_of, team))
        if path not in paths:
            continue
        index = paths.index(path)
        if new_entries.get(path) in (entry, team[index]):
            continue
        if team[index] != entry:
            raise Conflict(f"you have edited {path} under {'.'.join(place)}, and the release changes it too.")
        if path in new_entries:
            team[index] = deepcopy(new_entries[path])
        else:
            del team[index]
    for path, entry in new_entries.items():
        paths = list(map(_path_of, team))
        if path not in old_entries and path not in paths:
            team.insert(_place_after_neighbour(path, list(new_entries), paths), deepcopy(entry))


def _merged_value(old: object, team: object, new: object, place: tuple[str, ...]) -> object:
    if team == old:
        return new
    if place[-1] == "desc":
        return team
    if isinstance(old, str) and isinstance(team, str) and isinstance(new, str):
        if new in team and (old not in team or old in new):  # It has been merged already.
            return team
        if old in team:  # The team has wrapped our command, as in `nice simgate stage rollout`.
            return team.replace(old, new)
    change = "removes it" if new is None else "changes it too"
    raise Conflict(f"you have edited {'.'.join(place)}, and the release {change}.")


def _place_after_neighbour(name: str, released: list[str], present: list[str]) -> int:
    """Return where something new goes: after the nearest one that comes before it in the release's file."""
    earlier = [other for other in released[: released.index(name)] if other in present]
    return present.index(earlier[-1]) + 1 if earlier else 0


def _path_of(entry: object) -> str:
    return str(next(iter(entry), "") if isinstance(entry, Mapping) else entry)


def _outputs(stage: Mapping[str, Any]) -> set[str]:
    return {_path_of(entry) for key in _OUTPUTS for entry in stage.get(key) or ()}


def _all_outputs(stages: Mapping[str, Any]) -> set[str]:
    return {path for stage in stages.values() for path in _outputs(stage)}
