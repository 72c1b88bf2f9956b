"""Refuse tasks whose frames cannot share a dataset, and say which of them can."""

from collections.abc import Mapping

from simgate.errors import InputError
from simgate.system.text import short_list

_MAX_GROUPS_SHOWN = 6
_MAX_TASKS_SHOWN = 8


def check_tasks_are_alike(traits_by_task: Mapping[str, Mapping[str, str]]) -> None:
    """Raise an InputError unless all tasks have the same traits. It lists the groups that do, and how they differ."""
    groups: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for task, traits in traits_by_task.items():
        groups.setdefault(tuple(traits.items()), []).append(task)
    if len(groups) == 1:
        return

    shared = set.intersection(*(set(traits) for traits in groups))
    lines = ["These tasks cannot share a dataset, since a learner needs the same features in every frame:"]
    for group_traits, tasks in list(groups.items())[:_MAX_GROUPS_SHOWN]:
        differences = [f"{name}: {value or 'none'}" for name, value in group_traits if (name, value) not in shared]
        lines.append(f"  {short_list(tasks, _MAX_TASKS_SHOWN)}")
        lines += [f"    {difference}" for difference in differences]
    if len(groups) > _MAX_GROUPS_SHOWN:
        lines.append(f"  There are {len(groups):,} such groups in all.")
    advice = "Export each group by itself, with --task."
    if {name for name, _ in shared} >= {"rate", "action"}:
        advice += " Or choose --observations that they all have."
    raise InputError("\n".join([*lines, advice]))
